"""Turns what a Python function returned into a call's result."""

from typing import Any

from pydantic_core import to_json

from onceward.api.executor.v1.call_pb2 import CallResult
from onceward.api.provider.v1.message_pb2 import Media
from onceward.secrets import redact


def as_result(value: Any) -> CallResult:
    """Never raises: by now the call has taken effect, and that must be recorded."""
    if isinstance(value, str):
        return CallResult(text=redact(value))
    if isinstance(value, CallResult):
        return value
    if isinstance(value, Media):
        return CallResult(media=[value])
    media: list[Media] = []

    def as_text(other: object) -> str:
        if not isinstance(other, Media):
            return str(other)
        media.append(other)
        return f"[attachment {len(media)}]"

    try:
        encoded = to_json(value, fallback=as_text, bytes_mode="base64", inf_nan_mode="strings")
    except Exception as error:
        return CallResult(text=redact(f"The call succeeded, but its result is not JSON: {error}"))
    return CallResult(text=redact(encoded.decode()), media=media)
