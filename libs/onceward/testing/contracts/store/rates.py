"""Rate limits."""

import asyncio

from onceward.stores.store import Store
from onceward.testing.contracts.base import eventually
from onceward.testing.contracts.store.base import StorePart
from onceward.tools.base import RateLimit

HOUR = 3600


class Rates(StorePart):
    async def test_replicas_share_a_limit(self, store: Store, replica: Store) -> None:
        limits = {"tool": RateLimit(5, HOUR)}
        waits = await asyncio.gather(*(each.rates.take(limits) for each in [store, replica] * 10))
        assert waits.count(0) == 5
        assert all(HOUR - 60 < wait <= HOUR for wait in waits if wait)

    async def test_a_refused_call_counts_against_no_limit(self, store: Store) -> None:
        source = {"source": RateLimit(2, HOUR)}
        both = source | {"tool": RateLimit(1, HOUR)}
        taken = [
            not await store.rates.take(limits) for limits in (both, both, both, source, source)
        ]
        assert taken == [True, False, False, True, False]

    async def test_waiting_calls_are_given_turns_and_the_window_slides(self, store: Store) -> None:
        waits = [await store.rates.take({"slow": RateLimit(1, 20)}) for _ in range(4)]
        assert [round(wait / 20) for wait in waits] == [0, 1, 2, 3]

        async def admitted() -> bool:
            return not await store.rates.take({"quick": RateLimit(1, 0.05)})

        for _ in range(3):
            await eventually(admitted, "the window to slide")
