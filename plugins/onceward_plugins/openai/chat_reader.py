"""Chat Completions streams, as a dozen servers write them."""

from dataclasses import dataclass, field
from typing import Any

from onceward.api.provider.v1.completion_pb2 import (
    STOP_REASON_COMPLETE,
    STOP_REASON_MAX_TOKENS,
    STOP_REASON_REFUSAL,
    Completion,
    StopReason,
)
from onceward.driverkit.encoding import dumps, loads
from onceward.driverkit.failures import cut_stream, stream_failure, unknown_stop
from onceward.driverkit.reader import Reader
from onceward.driverkit.wire import PORTABLE_ID
from onceward_plugins.openai.shapes import read_usage

_STOPS = {
    **dict.fromkeys(["", "stop", "tool_calls", "function_call"], STOP_REASON_COMPLETE),
    **dict.fromkeys(["eos", "eos_token", "end_turn", "stop_sequence"], STOP_REASON_COMPLETE),
    **dict.fromkeys(["length", "max_tokens", "model_length"], STOP_REASON_MAX_TOKENS),
    **dict.fromkeys(["content_filter", "sensitive", "refusal"], STOP_REASON_REFUSAL),
}
_FAILURES = {"error", "abort", "network_error", "insufficient_system_resource"}
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass(slots=True)
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    def is_whole(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            loads("".join(self.arguments).encode(errors="replace"))
        except ValueError:
            return False
        return True


class ChatReader(Reader):
    def __init__(self, origin: str, cap: int, *, with_cost: bool) -> None:
        super().__init__(origin)
        self._cap, self._with_cost = cap, with_cost
        self._calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._kept: dict[str, Any] = {}
        """Fields of the message that the server wants back."""
        self._details: list[tuple[dict[str, Any], list[str]]] = []
        self._usage: dict[str, Any] = {}
        self._finish = ""
        self._answered = self._refused = False

    def read(self, event: dict[str, Any]) -> None:
        if usage := event.get("usage"):
            self._usage = usage
        for choice in event.get("choices") or ():
            self._answered = True
            if delta := choice.get("delta"):
                if content := delta.get("content"):
                    self._content(content)
                if len(delta) > 1 or not content:
                    self._other_fields(delta)
            if finish := choice.get("finish_reason"):
                if finish in _FAILURES:
                    raise stream_failure(choice.get("error") or f"it ended with '{finish}'")
                # A later chunk cannot take back that the reply was cut or filtered.
                if _STOPS.get(self._finish) == STOP_REASON_COMPLETE:
                    self._finish = finish.lower()
        if event.get("object") == "error":
            raise stream_failure(event)

    def finish(self) -> Completion:
        if not self._answered or not (self.done or self._finish):
            raise cut_stream()
        calls = [(call.id, call.name, "".join(call.arguments)) for call in self._calls]
        completion = self.completion(self._stop(), calls, self._state())
        read_usage(
            completion, self._usage, "prompt_tokens", "completion_tokens", with_cost=self._with_cost
        )
        return completion

    def _stop(self) -> StopReason.ValueType:
        if self._refused:
            return STOP_REASON_REFUSAL
        if self._finish not in _STOPS:
            raise unknown_stop(self._finish)
        # vLLM reports `tool_calls` for a call that the cap cut, and may close its JSON for it.
        if self._calls and self._cap and self._usage.get("completion_tokens") == self._cap:
            return STOP_REASON_MAX_TOKENS
        return _STOPS[self._finish]

    def _state(self) -> dict[str, Any] | None:
        if "reasoning_content" in self._kept:
            self._kept["reasoning_content"] = "".join(self.reasoning)
        if self._details:
            self._kept["reasoning_details"] = [
                detail | {_DETAIL_TEXT[detail["type"]]: "".join(pieces)} if pieces else detail
                for detail, pieces in self._details
            ]
        # State also marks an unusual id as this server's own, so that it gets it back unchanged.
        if self._kept or any(c.extra or not PORTABLE_ID.fullmatch(c.id) for c in self._calls):
            return {"message": self._kept, "calls": [call.extra for call in self._calls]}
        return None

    def _content(self, content: Any) -> None:
        if isinstance(content, str):
            self.text.append(content)
            return
        for part in content:  # Mistral's reasoning models send typed parts.
            if part.get("type") == "text":
                self.text.append(part["text"])
            self.reasoning += [thought["text"] for thought in part.get("thinking", ())]

    def _other_fields(self, delta: dict[str, Any]) -> None:
        for fragment in delta.get("tool_calls") or ():
            self._call_fragment(fragment)
        if reasoning := delta.get("reasoning_content"):
            self._kept["reasoning_content"] = ""
        if reasoning := reasoning or delta.get("reasoning"):
            self.reasoning.append(reasoning)
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail, show=not reasoning)
        if refusal := delta.get("refusal"):
            self._refused = True
            self.text.append(refusal)
        if extra := delta.get("extra_content"):
            # Gemini's signature may come in a delta of its own, and belongs on the first call.
            holder = self._calls[0].extra if self._calls else self._kept
            holder.setdefault("extra_content", extra)

    def _detail(self, detail: dict[str, Any], *, show: bool) -> None:
        """Text arrives in pieces, and its signature is good only for the whole."""
        key = _DETAIL_TEXT.get(detail.get("type", ""))
        text = detail.get(key) if key else None
        last = self._details[-1][0] if self._details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if key and same and not (text and last.get("signature")):
            last |= {name: value for name, value in detail.items() if value}
        else:
            self._details.append((detail, []))
        if text:
            self._details[-1][1].append(text)
            if show:
                self.reasoning.append(text)

    def _call_fragment(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        call_id, index = str(fragment.get("id") or ""), fragment.get("index")
        name, arguments = function.get("name"), function.get("arguments")
        call = self._continued(call_id, index, name, arguments)
        if call is None:
            self.calling = True
            self._calls.append(call := _Call())
        if index is not None:
            self._by_index[index] = call
        call.id, call.name = call.id or call_id, call.name or name or ""
        if arguments:
            is_text = isinstance(arguments, str)
            call.arguments.append(arguments if is_text else dumps(arguments).decode())
        if extra := fragment.get("extra_content"):
            call.extra["extra_content"] = extra

    def _continued(self, call_id: str, index: Any, name: Any, arguments: Any) -> _Call | None:
        """The call that a fragment adds to, or None if it begins one."""
        if not self._calls:
            return None
        call = self._by_index.get(index)
        if call is None:
            if name and index is not None:
                return None
            call = self._calls[-1]
        if call_id and call_id != call.id and (call.id or (name and call.name)):
            call = next((other for other in self._calls if other.id == call_id), None)
            if call is None:
                return None
        if not (name and call.name):
            return call
        # Some servers repeat the id and name on every fragment, even on an empty last one.
        begins_again = (arguments or not call_id) and call.is_whole()
        return None if name != call.name or begins_again else call
