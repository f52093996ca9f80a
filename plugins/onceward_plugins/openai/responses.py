"""Responses requests."""

from collections.abc import Sequence
from typing import Any

from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.api.provider.v1.message_pb2 import Media, ToolResult
from onceward.driverkit.options import read_options
from onceward.driverkit.wire import Call, Content, Wire, opening
from onceward_plugins.openai.options import OpenAiSettings, ResponsesOptions
from onceward_plugins.openai.responses_reader import ResponsesReader
from onceward_plugins.openai.shapes import data_url, file_of, function_of, output_format


class ResponsesWire(Wire):
    def __init__(self, setup: ModelSetup, origin: str, settings: OpenAiSettings) -> None:
        super().__init__(origin)
        self.user_leads = settings.needs_user_last
        self._settings = settings
        self._cap = setup.max_output_tokens
        options = read_options(ResponsesOptions, setup.options)
        fields: dict[str, Any] = {"model": setup.model, "stream": True, "store": False}
        fields |= options.body()
        fields["include"] = sorted({"reasoning.encrypted_content", *fields.get("include", ())})
        if setup.system_prompt:
            fields["instructions"] = setup.system_prompt
        if self._cap:
            fields["max_output_tokens"] = self._cap
        if setup.tools:
            fields["tools"] = [
                {"type": "function", **function_of(tool, strict=options.strict_tools)}
                for tool in setup.tools
            ]
        if setup.output_schema:
            wanted = {"type": "json_schema", **output_format(setup)}
            fields["text"] = {**fields.get("text", {}), "format": wanted}
        self._stored = fields["store"]
        self.opening = opening(fields, "input")

    def reader(self) -> ResponsesReader:
        return ResponsesReader(self.origin, self._cap, with_cost=self._settings.reports_cost)

    def user(self, content: Content) -> None:
        self.append({"role": "user", "content": _content(content)})

    def assistant(self, text: str, calls: Sequence[Call], state: Any) -> None:
        items = self._replayable(state or ())
        if not items:
            items = [{"type": "message", "role": "assistant", "content": text}] if text else []
            items += [{"type": "function_call"} for _ in calls]
        remaining = iter(calls)
        for item in items:
            if item["type"] == "function_call":
                call = next(remaining)
                item |= {"call_id": call.id, "name": call.name}
                item["arguments"] = call.arguments.decode()
            self.append(item)

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> None:
        for call, result in results:
            output = _content([result.text, *map(self.shown, result.media)])
            self.append({"type": "function_call_output", "call_id": call.id, "output": output})

    def _replayable(self, output: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """The items as they came, unless that would be refused."""
        items = list(output)
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        if self._stored or not any(map(_is_bare_reasoning, items)):
            return items
        # Unstored, its id cannot be found; and an item's id is refused without its reasoning.
        return [
            {key: value for key, value in item.items() if key != "id"}
            for item in items
            if item["type"] in ("message", "function_call")
        ]


def _is_bare_reasoning(item: dict[str, Any]) -> bool:
    return item["type"] == "reasoning" and not (
        item.get("encrypted_content") or item.get("content")
    )


def _content(content: Content) -> str | list[dict[str, Any]]:
    if len(content) == 1 and isinstance(content[0], str):
        return content[0]
    return [_part(item) for item in content if item]


def _part(item: str | Media) -> dict[str, Any]:
    if isinstance(item, str):
        return {"type": "input_text", "text": item}
    if item.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(item), "detail": "auto"}
    return {"type": "input_file", **file_of(item)}
