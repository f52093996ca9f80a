"""Reads a fast stream in fewer, larger steps."""

import asyncio
import time

_SHORTEST, _LONGEST = 0.002, 0.025
_SHARE_OF_ELAPSED = 0.1


class Pacer:
    """Waking up for a token costs several times more than parsing it, here and for every watcher.

    So between the reads of a fast stream the socket is left to fill. A rest is a small share of the
    time since the first token, which leaves that token and short replies undelayed.
    """

    def __init__(self) -> None:
        self._began = self._listening_since = time.monotonic()

    async def rest(self, transport: asyncio.Transport) -> None:
        now = time.monotonic()
        seconds = min((now - self._began) * _SHARE_OF_ELAPSED, _LONGEST)
        if seconds >= _SHORTEST and now - self._listening_since < seconds / 2:
            transport.pause_reading()
            try:
                await asyncio.sleep(seconds)
            finally:
                if not transport.is_closing():
                    transport.resume_reading()
        self._listening_since = time.monotonic()
