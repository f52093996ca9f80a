"""generateContent streams. With no end marker, only a finish reason proves a reply whole."""

from itertools import groupby
from typing import Any

from onceward.api.provider.v1.completion_pb2 import (
    STOP_REASON_COMPLETE,
    STOP_REASON_MAX_TOKENS,
    STOP_REASON_REFUSAL,
    Completion,
)
from onceward.driverkit.failures import cut_stream, malformed_reply, unknown_stop
from onceward.driverkit.reader import Reader, record_usage

_BLOCKED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "MODEL_ARMOR"),
)
_STOPS = {
    "STOP": STOP_REASON_COMPLETE,
    "MAX_TOKENS": STOP_REASON_MAX_TOKENS,
    **dict.fromkeys(_BLOCKED, STOP_REASON_REFUSAL),
}
_MALFORMED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")


class ContentsReader(Reader):
    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._parts: list[dict[str, Any]] = []
        self._usage: dict[str, Any] = {}
        self._reason = ""

    def read(self, event: dict[str, Any]) -> None:
        if "promptTokenCount" in (usage := event.get("usageMetadata") or {}):
            self._usage = usage
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self._reason = "SAFETY"
        for candidate in (event.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._parts.append(part)
                if text := part.get("text"):
                    (self.reasoning if part.get("thought") else self.text).append(text)
                self.calling |= "functionCall" in part
            if self._reason in ("", "STOP"):
                self._reason = candidate.get("finishReason") or self._reason

    def finish(self) -> Completion:
        if not self._reason:
            raise cut_stream()
        if self._reason in _MALFORMED:
            raise malformed_reply(f"it ended with {self._reason}")
        if self._reason not in _STOPS:
            raise unknown_stop(self._reason)
        functions = [part["functionCall"] for part in self._parts if "functionCall" in part]
        calls = [(each.get("id"), each.get("name"), each.pop("args", None)) for each in functions]
        # Plain text can be rebuilt from the message, so it is not stored twice.
        state = self._merged_parts() if any(_plain(part) is None for part in self._parts) else None
        completion = self.completion(_STOPS[self._reason], calls, state)
        if usage := self._usage:
            thoughts = usage.get("thoughtsTokenCount") or 0
            record_usage(
                completion,
                usage["promptTokenCount"] + (usage.get("toolUsePromptTokenCount") or 0),
                (usage.get("candidatesTokenCount") or 0) + thoughts,
                cached=usage.get("cachedContentTokenCount"),
                reasoning=thoughts,
            )
        return completion

    def _merged_parts(self) -> list[dict[str, Any]]:
        """Runs of unsigned text are joined. A signed part stays as it came, even if it is empty."""
        merged: list[dict[str, Any]] = []
        for kind, run in groupby(self._parts, _plain):
            parts = list(run)
            if kind is None:
                merged += parts
            elif text := "".join([part.get("text") or "" for part in parts]):
                merged.append(parts[0] | {"text": text})
        return merged


def _plain(part: dict[str, Any]) -> str | None:
    """`text` or `thought`, for a part that is that and no more."""
    if part.keys() <= {"text", "thought"}:
        return "thought" if part.get("thought") else "text"
    return None
