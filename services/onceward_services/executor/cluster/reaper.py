"""Takes runs away from executors that have gone silent."""

import logging
from collections.abc import Mapping

from onceward.coordination import Leases
from onceward.stores.journal import Journal

log = logging.getLogger("onceward.executor")


class Reaper:
    """A holder's name begins with the backend that has its lease, which alone can judge it."""

    def __init__(
        self, journal: Journal, backends: Mapping[str, Leases], me: str, ttl: float
    ) -> None:
        self._journal = journal
        self._backends = backends
        self._me = me
        self._ttl = ttl
        self._warned = False

    async def reap(self) -> list[str]:
        """Returns the keys of the runs that it freed."""
        by_backend: dict[str, list[str]] = {}
        for holder in await self._journal.holders():
            if holder != self._me:
                by_backend.setdefault(holder.partition(":")[0], []).append(holder)
        freed: list[str] = []
        for backend, holders in by_backend.items():
            if backend in self._backends:
                freed += await self._reap(self._backends[backend], holders)
            elif not self._warned:
                self._warned = True
                log.warning(
                    "Executors on this database keep their leases in %s, so this one cannot take "
                    "over "
                    "from them. Set the same ONCEWARD_REDIS_URL here.",
                    backend,
                )
        return freed

    async def _reap(self, leases: Leases, holders: list[str]) -> list[str]:
        found = {lease.name: lease for lease in await leases.read(holders)}
        freed: list[str] = []
        for holder in holders:
            if (lease := found.get(holder)) is None:
                # The backend lost it. A live holder has one period to take this one as its own.
                await leases.acquire(holder, self._ttl)
            elif lease.expired and await leases.release_expired(lease):
                keys = await self._journal.evict(holder)
                log.info("Executor %s went silent. Its %d runs go on elsewhere.", holder, len(keys))
                freed += keys
        return freed
