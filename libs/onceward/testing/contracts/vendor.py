"""A model's server on loopback, which fails in the ways that real ones do."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from aiohttp import web

from onceward.api.provider.v1.completion_pb2 import Delta


@dataclass
class Answer:
    body: bytes
    status: int = 200
    then: Literal["end", "drop", "stall"] = "end"


class Vendor:
    """Gives its answers in order, and repeats the last."""

    def __init__(self, content_type: str) -> None:
        self.url = ""
        self.answers: list[Answer] = []
        self.requests: list[str] = []
        self.deltas: list[Delta] = []
        self.stalled = asyncio.Event()
        self.abandoned = asyncio.Event()
        self._content_type = content_type
        self._shown = asyncio.Event()

    def on_delta(self, delta: Delta) -> None:
        self.deltas.append(delta)
        self._shown.set()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self.requests.append((await request.read()).decode(errors="replace"))
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        content_type = self._content_type if answer.status == 200 else "application/json"
        response = web.StreamResponse(status=answer.status, headers={"Content-Type": content_type})
        await response.prepare(request)
        for at in range(0, len(answer.body), 7):  # Small enough to split characters and lines.
            await response.write(answer.body[at : at + 7])
            await asyncio.sleep(0)
        if answer.then == "drop" and request.transport:
            # A reset may overtake what was sent. A driver that does not stream shows nothing.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._shown.wait(), 1)
            request.transport.close()
        elif answer.then == "stall":
            self.stalled.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.abandoned.set()
        return response
