"""Finds a Chat Completions stream that ends before its reply does.

Each framework makes a whole reply of such a stream, and does not show that it had no finish reason.
They all read it through `openai.AsyncStream`, so that is where it is checked.
"""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from onceward.integrations import recording

_finished: ContextVar[set[object] | None] = ContextVar("onceward_finished_streams", default=None)


def checked() -> AbstractContextManager[None]:
    """Within it, reading such a stream to its end raises ModelError."""
    if openai := sys.modules.get("openai"):  # Another vendor's model may do without that package.
        _install(openai.AsyncStream)
    return recording.setting(_finished, set())


@cache
def _install(stream_class: Any) -> None:
    own = stream_class.__aiter__

    @wraps(own)
    def iterate(stream: Any) -> Any:
        finished = _finished.get()
        if finished is None or not stream.response.url.path.endswith("/chat/completions"):
            return own(stream)
        return _checking(stream, own(stream), finished)

    stream_class.__aiter__ = iterate


async def _checking(
    stream: object, chunks: AsyncIterator[Any], finished: set[object]
) -> AsyncIterator[Any]:
    """A client may read one stream in several loops, so `finished` outlives this one."""
    async for chunk in chunks:
        if _marks_the_end(chunk):
            finished.add(stream)
        yield chunk
    if stream not in finished:
        raise recording.cut_stream()


def _marks_the_end(chunk: Any) -> bool:
    """Some servers put usage in every chunk, so it counts only in a chunk of its own."""
    if choices := getattr(chunk, "choices", None):
        return any(choice.finish_reason for choice in choices)
    return bool(getattr(getattr(chunk, "usage", None), "completion_tokens", None))
