import asyncio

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
