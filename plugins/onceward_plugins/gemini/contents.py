"""generateContent requests."""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import orjson

from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.api.provider.v1.message_pb2 import Media, ToolResult
from onceward.driverkit.options import read_options
from onceward.driverkit.wire import Call, Content, GroupedWire, opening, parameters_of
from onceward_plugins.gemini.options import GeminiOptions
from onceward_plugins.gemini.reader import ContentsReader

_USER, _MODEL = b'{"role":"user","parts":[', b'{"role":"model","parts":['
_NOT_GEMINIS = "skip_thought_signature_validator"


class ContentsWire(GroupedWire):
    media_types = re.compile(r"image/(png|jpeg|webp|heic|heif)|application/pdf|(audio|video)/.+")

    def __init__(self, setup: ModelSetup, origin: str) -> None:
        super().__init__(origin)
        fields = read_options(GeminiOptions, setup.options).body()
        config = fields["generationConfig"]
        config.pop("maxOutputTokens", None)
        if setup.max_output_tokens:
            config["maxOutputTokens"] = setup.max_output_tokens
        if setup.output_schema:
            config["responseMimeType"] = "application/json"
            config["responseJsonSchema"] = orjson.loads(setup.output_schema)
        if setup.system_prompt:
            fields["systemInstruction"] = {"parts": [{"text": setup.system_prompt}]}
        if setup.tools:
            declarations = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "parametersJsonSchema": parameters_of(tool),
                }
                for tool in setup.tools
            ]
            fields["tools"] = [{"functionDeclarations": declarations}]
        else:
            fields.pop("toolConfig", None)
        self.opening = opening(fields, "contents")
        self._own_ids: set[str] = set()
        """Of the last calls. Only an id that the endpoint made is sent, as some refuse any."""

    def reader(self) -> ContentsReader:
        return ContentsReader(self.origin)

    def user(self, content: Content) -> None:
        self.extend("user", _USER, [_part(item) for item in content])

    def assistant(self, text: str, calls: Sequence[Call], state: Any) -> None:
        parts: list[dict[str, Any]] = state or [_part(text)] * bool(text)
        if not state and calls:
            parts.append({"functionCall": {}, "thoughtSignature": _NOT_GEMINIS})
            parts += [{"functionCall": {}} for _ in calls[1:]]
        self._own_ids = set()
        functions = [part["functionCall"] for part in parts if "functionCall" in part]
        for function, call in zip(functions, calls, strict=True):
            function |= {"name": call.name, "args": orjson.Fragment(call.arguments)}
            if function.get("id"):
                function["id"] = call.id
                self._own_ids.add(call.id)
        self.extend("model", _MODEL, parts)

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> None:
        parts = []
        attached: list[str | Media] = []
        for call, result in results:
            # As a string, since a `$ref` key anywhere in an object would be refused.
            said = {"error" if result.is_error else "output": result.text}
            own_id = {"id": call.id} if call.id in self._own_ids else {}
            parts.append({"functionResponse": {"name": call.name, "response": said, **own_id}})
            if result.media:
                attached += [f"From {call.name}:", *map(self.shown, result.media)]
        # In a content of their own, which must have exactly as many parts as there were calls.
        self.extend("results", _USER, parts)
        self.user(attached)


def _part(item: str | Media) -> dict[str, Any]:
    if isinstance(item, str):
        return {"text": item}
    return {"inlineData": {"mimeType": item.media_type, "data": b64encode(item.data).decode()}}
