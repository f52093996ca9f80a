"""Chat Completions requests."""

from collections.abc import Sequence
from typing import Any

from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.api.provider.v1.message_pb2 import Media, ToolResult
from onceward.driverkit.options import read_options
from onceward.driverkit.wire import Call, Content, Wire, opening
from onceward_plugins.openai.chat_reader import ChatReader
from onceward_plugins.openai.options import ChatOptions, OpenAiSettings
from onceward_plugins.openai.shapes import data_url, file_of, function_of, output_format

CAP_PARAMETERS = ("max_completion_tokens", "max_tokens")


class ChatWire(Wire):
    def __init__(
        self, setup: ModelSetup, origin: str, settings: OpenAiSettings, cap_parameter: str
    ) -> None:
        super().__init__(origin)
        self.user_leads = settings.needs_user_last
        self._settings = settings
        self._cap = setup.max_output_tokens
        options = read_options(ChatOptions, setup.options)
        fields: dict[str, Any] = {"model": setup.model, "stream": True}
        if settings.stream_usage:
            fields["stream_options"] = {"include_usage": True}
        fields |= options.body()
        named = [name for name in CAP_PARAMETERS if fields.pop(name, None)]
        if self._cap:
            fields[named[0] if named else cap_parameter] = self._cap
        if setup.tools:
            fields["tools"] = [
                {"type": "function", "function": function_of(tool, strict=options.strict_tools)}
                for tool in setup.tools
            ]
        else:
            fields.pop("tool_choice", None)
            fields.pop("parallel_tool_calls", None)
        if setup.output_schema:
            fields["response_format"] = {"type": "json_schema", "json_schema": output_format(setup)}
        self.opening = opening(fields, "messages")
        if setup.system_prompt:
            self.append({"role": "system", "content": setup.system_prompt})

    def reader(self) -> ChatReader:
        return ChatReader(self.origin, self._cap, with_cost=self._settings.reports_cost)

    def user(self, content: Content) -> None:
        # Plain strings where they will do, since not every server takes a list of parts.
        texts = [item for item in content if isinstance(item, str)]
        parts = "\n\n".join(texts) if len(texts) == len(content) else list(map(_part, content))
        self.append({"role": "user", "content": parts})

    def assistant(self, text: str, calls: Sequence[Call], state: Any) -> None:
        message: dict[str, Any] = {"role": "assistant", "content": text or (None if calls else "")}
        if self._settings.needs_reasoning_content:
            message["reasoning_content"] = ""
        if calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments.decode()},
                }
                for call in calls
            ]
        if state:
            message |= state["message"]
            for written, extra in zip(message.get("tool_calls", ()), state["calls"], strict=False):
                written |= extra
        self.append(message)

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> None:
        # A tool message holds only text, so files follow in a message from the user.
        attached: list[str | Media] = []
        for call, result in results:
            self.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
            if result.media:
                attached += [f"From {call.name} ({call.id}):", *map(self.shown, result.media)]
        if attached:
            self.user(attached)


def _part(item: str | Media) -> dict[str, Any]:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    if item.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(item)}}
    return {"type": "file", "file": file_of(item)}
