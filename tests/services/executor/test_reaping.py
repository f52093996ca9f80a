import asyncio
import time

from onceward_plugins.sql import open_store
from onceward_services.executor.cluster.reaper import Reaper
from tests.support.waiting import eventually

TTL = 0.2


async def test_an_outage_before_the_first_look_still_gives_holders_their_grace(tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/db") as store:
        await store.schema.upgrade()
        await store.journal.enlist("sql:other", [])
        await store.leases.acquire("sql:other", TTL)
        reaper = Reaper(store.journal, {"sql": store.leases}, "sql:me", TTL)

        async def has_expired():
            return (await store.leases.read(["sql:other"]))[0].expired

        async def is_evicted():
            await reaper.reap()
            return not await store.journal.holders()

        await asyncio.sleep(TTL)  # The outage, in which nobody renews and nobody looks.
        await eventually(has_expired, "the lease to expire")
        assert not await is_evicted()
        await eventually(is_evicted, "the grace to end")


async def test_a_holder_is_not_evicted_for_a_stall_that_held_up_the_reapers_renewals_too(tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/db") as store:
        await store.schema.upgrade()
        await store.journal.enlist("sql:other", [])
        await store.leases.acquire("sql:me", TTL)
        await store.leases.acquire("sql:other", TTL)
        reaper = Reaper(store.journal, {"sql": store.leases}, "sql:me", TTL)
        looks_after_expiry = []

        async def is_evicted():
            await reaper.reap()
            return not await store.journal.holders()

        async def has_looked_past_any_grace():
            assert not await is_evicted()
            if (await store.leases.read(["sql:other"]))[0].expired:
                looks_after_expiry.append(time.monotonic())
            return looks_after_expiry and looks_after_expiry[-1] > looks_after_expiry[0] + TTL

        await eventually(has_looked_past_any_grace, "the stall to last")
        await store.leases.acquire("sql:me", 60)
        await eventually(is_evicted, "the grace to end")
