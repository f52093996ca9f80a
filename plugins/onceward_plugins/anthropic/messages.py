"""Messages requests."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import orjson

from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.api.provider.v1.message_pb2 import Media, ToolResult
from onceward.driverkit.encoding import dumps
from onceward.driverkit.options import read_options
from onceward.driverkit.wire import Call, Content, GroupedWire, opening, parameters_of
from onceward.errors import InvalidArgument
from onceward_plugins.anthropic.options import MessagesOptions
from onceward_plugins.anthropic.reader import MessagesReader
from onceward_plugins.anthropic.schemas import fitted

_USER, _ASSISTANT = b'{"role":"user","content":[', b'{"role":"assistant","content":['
_THINKING = ("thinking", "redacted_thinking")
_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
# As in claude-3-5-haiku, claude-opus-4-1 and claude-v2. A preview may have no version.
_CLAUDE = re.compile(r"claude-(?:(?:[a-z]+-)?v?(\d)(?:[-.](\d)\b)?)?")


class MessagesWire(GroupedWire):
    """A thinking block is signed over everything before it, and is refused after any edit there.

    So each reply's state holds a digest of the request that it answered, and its thinking is
    replayed only where the digest still matches.
    """

    def __init__(self, setup: ModelSetup, origin: str) -> None:
        super().__init__(origin)
        options = read_options(MessagesOptions, setup.options)
        self._fields = fields = _request_fields(setup, options)
        self.opening = opening(fields, "messages")
        self._prefix = hashlib.sha256(dumps([setup.system_prompt, fields.get("tools")]))
        self._digested = 0
        self._must_think_first = bool(options.thinking and options.thinking.budget_tokens)
        self._turn_began_thinking: bool | None = None
        """None unless the model is in the middle of a turn, waiting for results."""

    def body(self) -> bytes:
        unthinking = self._must_think_first and self._turn_began_thinking is False
        start = self._opening_without_thinking if unthinking else self.opening
        return b"".join((start, self.messages, b"]}"))

    def reader(self) -> MessagesReader:
        return MessagesReader(self.origin, self._digest())

    def user(self, content: Content) -> None:
        self.extend("user", _USER, [_block(item) for item in content])

    def assistant(self, text: str, calls: Sequence[Call], state: Any) -> None:
        if state:
            signed = state["prefix"] == self._digest()
            blocks = [b for b in state["content"] if signed or b["type"] not in _THINKING]
            self.awaits_reply = state["paused"]
        else:
            blocks = [_block(text)] if text else []
            blocks += [{"type": "tool_use"} for _ in calls]
        uses = [block for block in blocks if block["type"] == "tool_use"]
        for block, call in zip(uses, calls, strict=True):
            block |= {"id": call.id, "name": call.name, "input": orjson.Fragment(call.arguments)}
        if not calls:
            self._turn_began_thinking = None
        elif self._turn_began_thinking is None:
            self._turn_began_thinking = blocks[0]["type"] in _THINKING
        self.extend("assistant", _ASSISTANT, blocks)

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> None:
        self.extend("user", _USER, [self._result(call, result) for call, result in results])

    def _result(self, call: Call, result: ToolResult) -> dict[str, Any]:
        block: dict[str, Any] = {"type": "tool_result", "tool_use_id": call.id}
        block["content"] = text = result.text if result.text.strip() else ""
        if result.media:
            block["content"] = [_block(i) for i in (text, *map(self.shown, result.media)) if i]
        if result.is_error:
            block |= {"is_error": True, "content": block["content"] or "The call failed."}
        return block

    def _digest(self) -> str:
        # All but the closing brackets, which the next block may replace.
        settled = len(self.messages) - 2
        self._prefix.update(self.messages[self._digested : settled])
        self._digested = settled
        return self._prefix.hexdigest()[:32]

    @cached_property
    def _opening_without_thinking(self) -> bytes:
        """With a thinking budget, a turn that began without thinking must end without it."""
        return opening({k: v for k, v in self._fields.items() if k != "thinking"}, "messages")


def _default_cap(model: str) -> int:
    """The API requires a cap, and thinking counts against it, even where nobody asked for any.

    Since 3.7 every Claude allows 32,000, which is the most that Opus 4 and 4.1 take. Older ones
    allow 4,096 or 8,192, and other makers' models are unknown.
    """
    claude = _CLAUDE.search(model.lower())
    is_old = claude and claude[1] and (int(claude[1]), int(claude[2] or 0)) < (3, 7)
    return 32_000 if claude and not is_old else 4096


def _request_fields(setup: ModelSetup, options: MessagesOptions) -> dict[str, Any]:
    cap = setup.max_output_tokens or _default_cap(setup.model)
    if options.thinking and (options.thinking.budget_tokens or 0) >= cap:
        raise InvalidArgument(
            "invalid_option",
            f"`thinking.budget_tokens` must be below the cap of {cap}. Raise `max_output_tokens`.",
        )
    # At the top, a breakpoint follows the history as it grows, and no message is ever rewritten.
    cache = _BREAKPOINT if options.cache else {}
    fields = {"model": setup.model, "stream": True, **cache, **options.body(), "max_tokens": cap}
    if setup.system_prompt.strip():
        fields["system"] = [_block(setup.system_prompt) | cache]
    if setup.tools:
        fields["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": parameters_of(t)}
            for t in setup.tools
        ]
    else:
        fields.pop("tool_choice", None)
    if setup.output_schema:
        wanted = {"type": "json_schema", "schema": fitted(orjson.loads(setup.output_schema))}
        fields["output_config"] = {**fields.get("output_config", {}), "format": wanted}
    return fields


def _block(item: str | Media) -> dict[str, Any]:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    data = b64encode(item.data).decode()
    return {
        "type": "image" if item.media_type.startswith("image/") else "document",
        "source": {"type": "base64", "media_type": item.media_type, "data": data},
    }
