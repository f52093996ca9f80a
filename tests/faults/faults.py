"""The faults. Each is recorded only if it really struck."""

import asyncio
from contextlib import suppress

from tests.faults.history import Fault
from tests.faults.ledger import now

_DISK_COMPLAINTS = ("No space left on device", "disk is full")
_SECONDS_TO_STRIKE = 3


class Faults:
    """Several may be under way at once, though only one on each executor or store."""

    def __init__(self, cluster, random, *, postgres=None, proxy=None, redis=None, disk=None):
        self._cluster, self._random = cluster, random
        self._postgres, self._proxy, self._redis, self._disk = postgres, proxy, redis, disk
        self._servers = []
        self._busy = set()

    async def start_executors(self, count):
        self._servers = await asyncio.gather(*map(self._serve, range(count)))

    def _serve(self, place):
        """Only the first is behind the proxy, which is too slow to carry them all."""
        behind_proxy = self._proxy and place == 0
        return self._cluster.serve(database_url=self._proxy.url if behind_proxy else None)

    def deck(self):
        """A shuffled hand of every fault that can strike here, as (victim, coroutine function)."""
        places = range(len(self._servers))
        cards = [(place, self.kill) for place in [*places, *places]]
        cards += [(place, self.pause) for place in places]
        if self._redis:
            cards += [("redis", self.restart_redis)] * 2
        if self._postgres:
            cards += [("database", self.restart_postgres), *[("proxy", self.lose_a_reply)] * 3]
        if self._disk:
            cards += [("database", self.fill_the_disk)]
        self._random.shuffle(cards)
        return cards

    async def strike(self, victim, fault, tasks):
        """Waits until the victim is free, and starts the fault among the tasks."""
        while victim in self._busy:
            await asyncio.sleep(0.02)
        self._busy.add(victim)
        task = tasks.create_task(fault(victim))
        task.add_done_callback(lambda _: self._busy.remove(victim))

    async def kill(self, place):
        assert self._servers[place].alive, f"It died by itself: {self._servers[place].log}"
        self._cluster.kill(self._servers[place])
        self._servers[place] = await self._serve(place)

    async def pause(self, place):
        async with self._cluster.paused(self._servers[place]):
            await asyncio.sleep(self._cluster.lease_ttl + 1)

    async def restart_redis(self, _):
        await self._restart(self._redis, "redis restart")

    async def restart_postgres(self, _):
        await self._restart(self._postgres, "postgres restart")

    async def _restart(self, server, kind):
        async with self._cluster.suffering(kind):
            await asyncio.to_thread(server.kill)
            await asyncio.to_thread(server.start)

    async def lose_a_reply(self, _):
        with suppress(TimeoutError):
            await asyncio.wait_for(self._proxy.lose_a_reply(), 2 * _SECONDS_TO_STRIKE)
            self._cluster.faults.append(Fault("lost reply", now(), now()))

    async def fill_the_disk(self, _):
        """Keeps it full until a write has failed, and for half a second more."""
        began, servers = now(), list(self._servers)

        def complaints():
            return sum(server.log.count(text) for server in servers for text in _DISK_COMPLAINTS)

        before = complaints()
        with self._disk.full():
            while complaints() == before and now() < began + _SECONDS_TO_STRIKE:
                await asyncio.sleep(0.1)
            await asyncio.sleep(0.5)
        if complaints() > before:
            self._cluster.faults.append(Fault("full disk", began, now()))
