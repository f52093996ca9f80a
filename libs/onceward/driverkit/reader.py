"""Reading one streamed reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from onceward.api.provider.v1.completion_pb2 import (
    STOP_REASON_COMPLETE,
    STOP_REASON_MAX_TOKENS,
    STOP_REASON_REFUSAL,
    STOP_REASON_TOOL_USE,
    Completion,
    Delta,
    StopReason,
)
from onceward.api.provider.v1.message_pb2 import SPEAKER_ASSISTANT
from onceward.driverkit.encoding import dumps, loads, well_formed
from onceward.driverkit.failures import stream_failure
from onceward.driverkit.sse import Event

CUT_SHORT = (STOP_REASON_MAX_TOKENS, STOP_REASON_REFUSAL)

RawCall = tuple[str | None, str | None, Any]
"""An id, a name, and arguments as a string of JSON, as parsed JSON, or None."""


class Pieces(list[str]):
    """Text that arrives in fragments."""

    shown = 0

    def news(self) -> str:
        """What was added since the last call."""
        # Half of a surrogate pair waits for its other half.
        if self.shown == len(self) or "\ud800" <= self[-1][-1:] <= "\udbff":
            return ""
        text, self.shown = "".join(self[self.shown :]), len(self)
        return well_formed(text)


class Reader(ABC):
    """Turns a vendor's events into a Completion."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.text = Pieces()
        self.reasoning = Pieces()
        self.calling = False
        """A tool call has begun."""
        self.done = False
        """The vendor has marked the end, and nothing after it counts."""

    @property
    def began(self) -> bool:
        """Whether any content has arrived."""
        return bool(self.text or self.reasoning or self.calling)

    @abstractmethod
    def read(self, event: dict[str, Any]) -> None:
        """Takes one event. Raises ModelError if it reports a failure."""

    @abstractmethod
    def finish(self) -> Completion:
        """Called when the stream has ended. Raises ModelError unless the reply is whole."""

    def take(self, events: Iterable[Event]) -> None:
        for name, data in events:
            if self.done or data.startswith(b"[DONE]"):
                self.done = True
                return
            try:
                event = loads(data)
            except ValueError:
                if name == b"error":
                    raise stream_failure(data.decode(errors="replace")) from None
                if data.lstrip().startswith(b"{"):
                    raise
                continue  # A keep-alive, or an event that is not the model's.
            if isinstance(event, dict):
                if name == b"error" or event.get("error"):
                    raise stream_failure(event)
                self.read(event)

    def delta(self) -> Delta | None:
        text = self.text.news()
        if self.reasoning and (reasoning := self.reasoning.news()):
            return Delta(text=text, reasoning=reasoning)
        return Delta(text=text) if text else None

    def completion(
        self, stop: StopReason.ValueType, calls: Iterable[RawCall] = (), state: Any = None
    ) -> Completion:
        """A reply that was cut short loses its calls, and the state that would replay them."""
        completion = Completion(stop_reason=stop)
        message = completion.message
        message.speaker = SPEAKER_ASSISTANT
        if self.reasoning and (reasoning := "".join(self.reasoning)):
            message.parts.add(reasoning=well_formed(reasoning))
        if self.text and (text := "".join(self.text)):
            message.parts.add(text=well_formed(text))
        if stop in CUT_SHORT:
            return completion
        for call_id, name, arguments in calls:
            call = message.parts.add().tool_call
            call.id, call.name = well_formed(str(call_id or "")), well_formed(name or "")
            call.arguments = _arguments(arguments)
            if stop == STOP_REASON_COMPLETE:
                completion.stop_reason = STOP_REASON_TOOL_USE
        if state is not None:
            message.provider_state.origin = self.origin
            message.provider_state.content = dumps(state)
        return completion


def _arguments(given: Any) -> bytes:
    written = well_formed(given).encode() if isinstance(given, str) else dumps(given)
    return b"{}" if written.strip() in (b"", b"null") else written


def record_usage(
    completion: Completion,
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached: int | None = None,
    written: int | None = None,
    reasoning: int | None = None,
) -> None:
    """Usage stays unknown unless both sides were counted. No part may exceed its whole."""
    if input_tokens is None or output_tokens is None or not (input_tokens or output_tokens):
        return
    usage = completion.usage
    usage.input_tokens = total = max(int(input_tokens), 0)
    usage.output_tokens = max(int(output_tokens), 0)
    if cached:
        usage.cached_input_tokens = min(max(int(cached), 0), total)
    if written:
        usage.cache_write_tokens = min(max(int(written), 0), total - usage.cached_input_tokens)
    if reasoning:
        usage.reasoning_tokens = min(max(int(reasoning), 0), usage.output_tokens)
