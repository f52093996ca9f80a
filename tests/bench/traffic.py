"""A steady load. Of every three runs, one is waited for, one is watched and one is in a session."""

import asyncio
import itertools
import time
import uuid

AT_ONCE, TURNS = 50, 11


class Traffic:
    def __init__(self, client):
        self.turns = 0
        self._client = client

    async def offer(self, turns_a_second, seconds):
        numbers, began = itertools.count(), time.monotonic()

        async def worker():
            for number in numbers:
                due = began + number * TURNS / turns_a_second
                if max(due, time.monotonic()) >= began + seconds:
                    return
                await asyncio.sleep(due - time.monotonic())
                await self._run(watched=number % 3 == 1, in_session=number % 3 == 2)

        await asyncio.gather(*(worker() for _ in range(AT_ONCE)))

    async def _run(self, *, watched, in_session):
        client, session = self._client, uuid.uuid4().hex if in_session else None
        run = await client.start(f"turns={TURNS - 1}", session=session)
        if watched:
            run = [step async for step in client.watch(run.run_id)][-1].run
        else:
            run = await client.wait(run.run_id)
        assert run.output.startswith("done"), run
        self.turns += TURNS
