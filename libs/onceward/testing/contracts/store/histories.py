"""Seeded random histories of one run, against a model of what the store promises."""

import random
from collections.abc import Awaitable, Callable

import pytest

from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_SUSPENDED
from onceward.stores.journal import Commit, Fenced, Journal
from onceward.stores.store import Store
from onceward.testing.contracts.store.base import StorePart, events, leaving, new_run


class _Run:
    def __init__(self, journal: Journal, name: str, chance: random.Random) -> None:
        self.journal, self.key, self.chance = journal, f"t/{name}", chance
        self.fence, self.length, self.posted, self.read = 1, 1, 0, 0
        self.held, self.ready = True, False
        self.accepted: list[Commit] = []

    async def append(self, park: bool = False) -> None:
        fence = self.chance.choice([self.fence] * 3 * self.held + [self.fence - 1, self.fence + 1])
        batch = events(*range(self.length + 1, self.length + self.chance.randint(2, 4)))
        changes = leaving(RUN_STATUS_SUSPENDED, read=self.read) if park else None
        commit = Commit(self.key, fence, batch, changes, self.read if park else None)
        if fence != self.fence:
            with pytest.raises(Fenced):
                await self.journal.append(commit)
            return
        expected = not park or self.read == self.posted
        assert (await self.journal.append(commit))[:2] == (expected, self.posted)
        if expected:
            self.length, self.held, self.accepted = batch[-1].sequence, not park, [commit]

    async def park(self) -> None:
        await self.append(park=True)

    async def repeat(self) -> None:
        for commit in self.accepted:
            assert (await self.journal.append(commit)).accepted

    async def post(self) -> None:
        await self.journal.post(self.key, Event())
        self.posted, self.ready = self.posted + 1, not self.held

    async def read_mail(self) -> None:
        numbers = [number for number, _ in await self.journal.inbox(self.key, self.read)]
        assert numbers == list(range(self.read + 1, self.posted + 1))
        self.read = self.posted

    async def evict(self) -> None:
        assert await self.journal.evict("a") == [self.key] * self.held
        if self.held:
            self.fence, self.held, self.ready, self.accepted = self.fence + 1, False, True, []

    async def claim(self) -> None:
        holds = await self.journal.claim("a", [self.key])
        assert [hold.fence for hold in holds] == [self.fence + 1] * self.ready
        if self.ready:
            self.fence, self.held, self.ready, self.accepted = self.fence + 1, True, False, []


class Histories(StorePart):
    async def test_the_journal_stays_gapless_fenced_and_never_loses_a_wake_up(
        self, store: Store
    ) -> None:
        for seed in range(8):
            chance = random.Random(seed)
            await store.journal.create(new_run(f"r{seed}"))
            run = _Run(store.journal, f"r{seed}", chance)
            steps: list[Callable[[], Awaitable[None]]] = [
                run.append,
                run.append,
                run.park,
                run.repeat,
                run.post,
                run.read_mail,
                run.evict,
                run.claim,
            ]
            for _ in range(80):
                await chance.choice(steps)()
                after = chance.randint(0, run.length)
                assert await store.journal.read(run.key, after) == events(
                    *range(after + 1, run.length + 1)
                )
            await run.evict()
