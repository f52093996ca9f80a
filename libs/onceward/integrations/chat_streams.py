"""Finds a Chat Completions stream that ends before its reply does.

Each framework makes a whole reply of such a stream, and does not show that it had no finish reason.
They all read it through `openai.AsyncStream`, so that is where it is checked.
"""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

from onceward.api.provider.v1.completion_pb2 import Usage
from onceward.integrations import recording


@dataclass
class Seen:
    """What the chunks said, of which a framework drops a part."""

    marks_end: bool
    finished: set[object] = field(default_factory=set)
    """The streams that marked their end. A client may read one stream in several loops."""
    refusal: str = ""
    finish_reason: str = ""
    counted: set[object] = field(default_factory=set)
    """The streams that have given their usage."""
    running_total: Usage | None = None
    """The last usage of a stream that gave it more than once, which a framework may add up."""


_seen: ContextVar[Seen | None] = ContextVar("onceward_chat_streams", default=None)


@contextmanager
def checked(*, marks_end: bool = True) -> Iterator[Seen]:
    """Within it, reading such a stream to its end raises ModelError."""
    if openai := sys.modules.get("openai"):  # Another vendor's model may do without that package.
        _install(openai.AsyncStream)
    with recording.setting(_seen, seen := Seen(marks_end)):
        yield seen


@cache
def _install(stream_class: Any) -> None:
    own = stream_class.__aiter__

    @wraps(own)
    def iterate(stream: Any) -> Any:
        seen = _seen.get()
        if seen is None or not stream.response.url.path.endswith("/chat/completions"):
            return own(stream)
        return _checking(stream, own(stream), seen)

    stream_class.__aiter__ = iterate


async def _checking(stream: object, chunks: AsyncIterator[Any], seen: Seen) -> AsyncIterator[Any]:
    async for chunk in chunks:
        if _marks_the_end(chunk):
            seen.finished.add(stream)
        if choices := getattr(chunk, "choices", None):
            seen.refusal += getattr(choices[0].delta, "refusal", None) or ""
            seen.finish_reason = choices[0].finish_reason or seen.finish_reason
        if used := getattr(chunk, "usage", None):
            seen.running_total = _usage(used) if stream in seen.counted else None
            seen.counted.add(stream)
        yield chunk
    if seen.marks_end and stream not in seen.finished:
        raise recording.cut_stream()


def _usage(used: Any) -> Usage:
    return Usage(
        input_tokens=used.prompt_tokens,
        cached_input_tokens=getattr(used.prompt_tokens_details, "cached_tokens", None),
        cache_write_tokens=getattr(used.prompt_tokens_details, "cache_write_tokens", None),
        output_tokens=used.completion_tokens,
        reasoning_tokens=getattr(used.completion_tokens_details, "reasoning_tokens", None),
    )


def _marks_the_end(chunk: Any) -> bool:
    """Some servers put usage in every chunk, so it counts only in a chunk of its own."""
    if choices := getattr(chunk, "choices", None):
        return any(choice.finish_reason for choice in choices)
    return bool(getattr(getattr(chunk, "usage", None), "completion_tokens", None))
