"""Responses streams. Deltas are only shown: the reply is made from the finished items."""

from typing import Any

from onceward.api.provider.v1.completion_pb2 import (
    STOP_REASON_COMPLETE,
    STOP_REASON_MAX_TOKENS,
    STOP_REASON_REFUSAL,
    Completion,
    StopReason,
)
from onceward.driverkit.failures import cut_stream, stream_failure, unknown_stop
from onceward.driverkit.reader import Reader
from onceward_plugins.openai.shapes import read_usage

_INCOMPLETE = {"max_output_tokens": STOP_REASON_MAX_TOKENS, "content_filter": STOP_REASON_REFUSAL}


class ResponsesReader(Reader):
    def __init__(self, origin: str, cap: int, *, with_cost: bool) -> None:
        super().__init__(origin)
        self._cap, self._with_cost = cap, with_cost
        self._finished: list[tuple[int, dict[str, Any]]] = []
        self._response: dict[str, Any] | None = None

    def read(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.text.append(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.reasoning.append(event["delta"])
            case "response.reasoning_summary_part.added" if self.reasoning:
                self.reasoning.append("\n\n")
            case "response.output_item.added" if event["item"].get("type") == "function_call":
                self.calling = True
            case "response.output_item.done":
                self._finished.append((event.get("output_index") or 0, event["item"]))
            case "response.completed" | "response.incomplete" as kind:
                self._response = {"status": kind.removeprefix("response."), **event["response"]}
                self.done = True
            case "response.failed":
                raise stream_failure(event["response"].get("error") or "no reason given")
            case "error":
                raise stream_failure(event)

    def finish(self) -> Completion:
        if (response := self._response) is None:
            raise cut_stream()
        items = self._items(response.get("output") or [])
        parts = [p for item in items if item["type"] == "message" for p in item["content"] or ()]
        if parts:
            self.text[:] = [part.get("text") or part.get("refusal") or "" for part in parts]
        calls = [
            (item.get("call_id"), item.get("name"), item.get("arguments"))
            for item in items
            if item["type"] == "function_call"
        ]
        refused = any(part.get("type") == "refusal" for part in parts)
        stop = STOP_REASON_REFUSAL if refused else _stop(response, items, self._cap)
        if self.calling and not calls and stop == STOP_REASON_COMPLETE:
            raise cut_stream()
        completion = self.completion(stop, calls, items or None)
        usage = response.get("usage") or {}
        read_usage(completion, usage, "input_tokens", "output_tokens", with_cost=self._with_cost)
        return completion

    def _items(self, output: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Servers leave items out of either place, and ciphertext out of the last event."""
        finished = [item for _, item in sorted(self._finished, key=lambda pair: pair[0])]
        if len(finished) > len(output):
            return finished
        sealed = {item.get("id"): item for item in finished if item.get("encrypted_content")}
        return [sealed.get(item.get("id"), item) if item.get("id") else item for item in output]


def _stop(response: dict[str, Any], items: list[dict[str, Any]], cap: int) -> StopReason.ValueType:
    if response["status"] == "failed":
        raise stream_failure(response.get("error") or "no reason given")
    if response["status"] == "completed":
        cut = any(item.get("status") == "incomplete" for item in items if _is_reply(item))
        # llama.cpp has no field for a cutoff and calls every reply completed, so the count tells.
        if cap and "incomplete_details" not in response:
            cut |= (response.get("usage") or {}).get("output_tokens") == cap
        return STOP_REASON_MAX_TOKENS if cut else STOP_REASON_COMPLETE
    reason = (response.get("incomplete_details") or {}).get("reason") or response["status"]
    if reason not in _INCOMPLETE:
        raise unknown_stop(reason)
    return _INCOMPLETE[reason]


def _is_reply(item: dict[str, Any]) -> bool:
    return item["type"] in ("message", "function_call")
