"""Writing a conversation in a vendor's format, each message once."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from onceward._internal.messages import calls_of, text_of
from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.api.provider.v1.message_pb2 import (
    SPEAKER_ASSISTANT,
    SPEAKER_TOOL,
    Media,
    Message,
    ToolCall,
    ToolDefinition,
    ToolResult,
)
from onceward.driverkit.aliases import Aliases
from onceward.driverkit.encoding import dumps
from onceward.driverkit.reader import Reader
from onceward.driverkit.tool_schemas import portable
from onceward.errors import ModelError
from onceward.text import READ_AS_WESTERN, WESTERN, text_and_encoding

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])")
_TEXT_TYPES = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|x-yaml|x-ndjson)")
# What the user is made to say where a vendor will not take silence.
_CONTINUE, _NOTHING = "Continue.", "(empty)"

Content = Sequence[str | Media]


class Call(NamedTuple):
    """A past call, put into a form that every vendor takes back."""

    id: str
    name: str
    arguments: bytes


class Wire(ABC):
    """One conversation in one wire format. A subclass appends JSON to `self.messages`."""

    media_types: re.Pattern[str] = re.compile(r"image/(png|jpeg|gif|webp)|application/pdf")
    """What the vendor can be shown."""
    user_leads = False
    """Whether every reply must follow something from the user's side."""
    aliases: Mapping[str, Aliases] = {}
    """By tool, for those whose arguments the model knows under other names."""
    opening: bytes
    """The request up to its messages. A subclass sets it with `opening()`, or overrides `body`."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.messages = bytearray()
        self.awaits_reply = False
        self._written = 0
        self._ids: set[str] = set()
        self._calls: list[Call] = []

    @abstractmethod
    def user(self, content: Content) -> None: ...

    @abstractmethod
    def assistant(self, text: str, calls: Sequence[Call], state: Any) -> None:
        """`state` is what this wire's reader kept, or None for a reply from elsewhere."""

    @abstractmethod
    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> None: ...

    @abstractmethod
    def reader(self) -> Reader: ...

    def body(self) -> bytes:
        """The request, with the messages so far."""
        return b"".join((self.opening, self.messages, b"]}"))

    def request(self, history: Sequence[Message]) -> bytes:
        for position in range(self._written, len(history)):
            self._write(history[position])
            self._written += 1
        self._give_the_floor()
        return self.body()

    def append(self, item: Any) -> None:
        if self.messages:
            self.messages += b","
        self.messages += dumps(item)

    def shown(self, media: Media) -> str | Media:
        """The file itself, or words in its place, so that no file can make a history unsendable."""
        media_type = media.media_type.partition(";")[0].strip().lower()
        label = f"{media.name} ({media_type})".lstrip()
        if media.data and self.media_types.fullmatch(media_type):
            return Media(media_type=media_type, data=media.data, name=media.name)
        if not media.data or _TEXT_TYPES.fullmatch(media_type):
            try:
                text, encoding = text_and_encoding(media.data)
            except UnicodeError as error:
                return f"The file {label} is left out. {error}"
            warning = f" ({READ_AS_WESTERN})" if encoding == WESTERN else ""
            return f"File {label}{warning}:\n{text}"
        return f"The file {label} is left out, because this model cannot read that type."

    def _write(self, message: Message) -> None:
        if message.speaker == SPEAKER_ASSISTANT:
            self._write_reply(message)
            return
        if message.speaker == SPEAKER_TOOL:
            results = [part.tool_result for part in message.parts]
            if len(results) != len(self._calls):
                raise ModelError(
                    "invalid_request",
                    f"Message {self._written + 1} has {len(results)} results for "
                    f"{len(self._calls)} calls.",
                    no_effect=True,
                )
            self.results(list(zip(self._calls, results, strict=True)))
        else:
            content = [
                self.shown(part.media) if part.HasField("media") else part.text
                for part in message.parts
                if part.HasField("media") or part.text.strip()
            ]
            self.user(content or [_NOTHING])
        self._calls = []
        self.awaits_reply = True

    def _write_reply(self, message: Message) -> None:
        kept = message.provider_state
        state = orjson.loads(kept.content) if kept.origin == self.origin else None
        text = text_of(message)
        self._calls = [self._call(call, state is not None) for call in calls_of(message)]
        if self._calls or text.strip() or state:
            self._give_the_floor()
            self.awaits_reply = False
            self.assistant(text if text.strip() else "", self._calls, state)

    def _give_the_floor(self) -> None:
        if self.user_leads and not self.awaits_reply:
            self.user([_CONTINUE])
            self.awaits_reply = True

    def _call(self, call: ToolCall, native: bool) -> Call:
        call_id = call.id if native or PORTABLE_ID.fullmatch(call.id) else ""
        number = len(self._ids)
        while not call_id or call_id in self._ids:
            # Nine letters and digits, which is all that Mistral's models take.
            call_id, number = f"call{number:05}", number + 1
        self._ids.add(call_id)
        arguments = _sendable(call.arguments)
        if aliases := self.aliases.get(call.name):
            arguments = aliases.to_model(arguments)
        return Call(call_id, _NOT_IN_NAMES.sub("_", call.name)[:64], arguments)


class GroupedWire(Wire):
    """For formats whose messages are lists of blocks, and whose speakers must take turns."""

    user_leads = True
    _group: str | None = None

    def extend(self, group: str, opening: bytes, blocks: Sequence[Any]) -> None:
        """Adds blocks to the last message if that is of the same group, else to a new one."""
        if not blocks:
            return
        if group == self._group:
            self.messages[-2:] = b","
        else:
            self.messages += b"," + opening if self.messages else opening
        self.messages += memoryview(dumps(blocks))[1:]
        self.messages += b"}"
        self._group = group


def _sendable(arguments: bytes) -> bytes:
    try:
        return arguments if isinstance(orjson.loads(arguments), dict) else b"{}"
    except ValueError:
        return b"{}"


def opening(fields: Mapping[str, Any], list_name: str) -> bytes:
    """A request up to the inside of its list of messages. It is closed by `]}`."""
    return dumps({**fields, list_name: []})[:-2]


def parameters_of(tool: ToolDefinition) -> dict[str, Any]:
    """The schema of a tool's arguments, in a form that every vendor takes."""
    schema: dict[str, Any] = orjson.loads(portable(tool.parameters).json)
    return schema


def with_schema_in_prompt(setup: ModelSetup) -> ModelSetup:
    """Asks in words for what the vendor cannot enforce."""
    asked = ModelSetup()
    asked.CopyFrom(setup)
    asked.output_schema = b""
    asked.system_prompt = (
        f"{setup.system_prompt}\n\nGive your final answer as JSON alone, with no code fence. "
        f"It must match this JSON Schema:\n{setup.output_schema.decode()}"
    ).lstrip()
    return asked
