"""Messages streams."""

from collections import defaultdict
from typing import Any

from onceward.api.provider.v1.completion_pb2 import (
    STOP_REASON_COMPLETE,
    STOP_REASON_MAX_TOKENS,
    STOP_REASON_PAUSE,
    STOP_REASON_REFUSAL,
    Completion,
)
from onceward.driverkit.encoding import loads
from onceward.driverkit.failures import cut_stream, malformed_reply, unknown_stop
from onceward.driverkit.reader import CUT_SHORT, Reader, record_usage

_STOPS = {
    **dict.fromkeys(["end_turn", "stop_sequence", "tool_use"], STOP_REASON_COMPLETE),
    **dict.fromkeys(["max_tokens", "model_context_window_exceeded"], STOP_REASON_MAX_TOKENS),
    "refusal": STOP_REASON_REFUSAL,
    "pause_turn": STOP_REASON_PAUSE,
}
# For each kind of delta: the key that holds its fragment, and the key of the block that it adds to.
_FRAGMENTS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
    "compaction_delta": ("content", "content"),
}


class MessagesReader(Reader):
    def __init__(self, origin: str, prefix: str) -> None:
        super().__init__(origin)
        self._prefix = prefix
        self._blocks: dict[int, dict[str, Any]] = {}
        self._fragments: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: dict[str, Any] = {}
        self._reason: str | None = None
        self._stopped = False

    def read(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "content_block_delta":
                delta = event["delta"]
                if keys := _FRAGMENTS.get(delta["type"]):
                    self._add(event["index"], keys[1], delta[keys[0]])
                elif delta["type"] == "citations_delta":
                    block = self._blocks[event["index"]]
                    block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                message = event["message"]
                self._count(message.get("usage"))
                self._reason = message.get("stop_reason")
                for index, block in enumerate(message.get("content") or ()):
                    self._start(index, block)
            case "message_delta":
                self._count(event.get("usage"))
                self._reason = event["delta"].get("stop_reason") or self._reason
            case "message_stop":
                self.done = self._stopped = True

    def finish(self) -> Completion:
        if not self._stopped:
            raise cut_stream()
        if self._reason == "schema_enforcement_failed":
            raise malformed_reply("it did not keep to its schema")
        if (stop := _STOPS.get(self._reason or "")) is None:
            raise unknown_stop(self._reason)
        blocks = [] if stop in CUT_SHORT else self._whole_blocks()
        calls = [
            (block.get("id"), block.get("name"), block.pop("input", None))
            for block in blocks
            if block["type"] == "tool_use"
        ]
        paused = stop == STOP_REASON_PAUSE and not calls
        state = None
        # Plain text and calls can be rebuilt from the message, so they are not stored twice.
        if paused or any(b["type"] not in ("text", "tool_use") for b in blocks):
            state = {"prefix": self._prefix, "paused": paused, "content": blocks}
        completion = self.completion(STOP_REASON_COMPLETE if calls else stop, calls, state)

        usage = self._usage
        cached = usage.get("cache_read_input_tokens", 0)
        written = usage.get("cache_creation_input_tokens", 0)
        record_usage(
            completion,
            usage["input_tokens"] + cached + written if "input_tokens" in usage else None,
            usage.get("output_tokens"),
            cached=cached,
            written=written,
            reasoning=usage.get("output_tokens_details", {}).get("thinking_tokens"),
        )
        return completion

    def _start(self, index: int, block: dict[str, Any]) -> None:
        self._blocks[index] = block
        self.calling |= block["type"] == "tool_use"
        for key in ("text", "thinking"):
            self._add(index, key, block.get(key))

    def _add(self, index: int, key: str, fragment: str | None) -> None:
        if fragment:
            self._fragments[index, key].append(fragment)
            if key == "text":
                self.text.append(fragment)
            elif key == "thinking":
                self.reasoning.append(fragment)

    def _count(self, usage: dict[str, Any] | None) -> None:
        """Counts are totals so far, and one that is left out stands."""
        self._usage |= {key: value for key, value in (usage or {}).items() if value is not None}

    def _whole_blocks(self) -> list[dict[str, Any]]:
        for (index, key), fragments in self._fragments.items():
            block, whole = self._blocks[index], "".join(fragments)
            # Our tools' arguments stay as written, valid or not. The vendor's go back as objects.
            parsed = key == "input" and block["type"] != "tool_use"
            block[key] = loads(whole.encode(errors="replace")) if parsed else whole
        blocks = (self._blocks[index] for index in sorted(self._blocks))
        return [block for block in blocks if block["type"] != "text" or block["text"].strip()]
