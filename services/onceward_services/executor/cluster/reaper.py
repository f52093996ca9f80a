"""Takes runs away from executors that have gone silent."""

import time
from collections.abc import Collection, Mapping
from math import inf

from onceward._internal.logs import get_logger
from onceward.coordination import Lease, Leases
from onceward.stores.journal import Journal

log = get_logger("onceward.executor")

_RECONNECT_SECONDS = 3.0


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
        self._last_look = time.monotonic()  # An outage may come before the first look.
        self._doubts_until = -inf
        self._looking = False

    async def reap(self) -> list[str]:
        """Returns the keys of the runs that it freed."""
        last_look_failed, self._looking = self._looking, True
        by_backend: dict[str, list[str]] = {}
        for holder in await self._journal.holders():
            if holder != self._me:
                by_backend.setdefault(holder.partition(":")[0], []).append(holder)
        seen: list[tuple[Leases, str, Lease | None]] = []
        for backend, holders in by_backend.items():
            if leases := self._backends.get(backend):
                found = {lease.name: lease for lease in await leases.read([*holders, self._me])}
                seen += [(leases, holder, found.get(holder)) for holder in holders]
                self._doubt_if_held_up_too(found.pop(self._me, None), found.values())
            elif not self._warned:
                self._warned = True
                log.warning(
                    "Executors on this database keep their leases in %s, so this one cannot take "
                    "over from them. Set the same ONCEWARD_REDIS_URL here.",
                    backend,
                )
        self._looking = False
        in_doubt = self._is_back_from_an_outage(last_look_failed)
        freed: list[str] = []
        for leases, holder, lease in seen:
            if lease is None:
                # The backend lost it. A live holder has one period to take this one as its own.
                await leases.acquire(holder, self._ttl)
            elif lease.expired and not in_doubt and await leases.release_expired(lease):
                keys = await self._journal.evict(holder)
                log.info("Executor %s went silent. Its %d runs go on elsewhere.", holder, len(keys))
                freed += keys
        return freed

    def _doubt_if_held_up_too(self, mine: Lease | None, others: Collection[Lease]) -> None:
        """A backend may answer reads and still hold up renewals, as SQLite does in a rewrite.

        A lease that expired shows a silent holder only if ours was renewed well after it was.
        """
        grace = self._ttl / 2
        expiries = [lease.expires_ms for lease in others if lease.expired]
        if mine and expiries and mine.expires_ms < max(expiries) + grace * 1000:
            self._doubts_until = max(self._doubts_until, time.monotonic() + grace)

    def _is_back_from_an_outage(self, last_look_failed: bool) -> bool:
        """What kept us from the leases may have kept their holders from renewing them.

        So they get half a period more, and time to reconnect if our last look failed. That is not
        extended, or a slow executor would never evict.
        """
        now, grace = time.monotonic(), self._ttl / 2
        if now - self._last_look > grace and self._last_look >= self._doubts_until:
            self._doubts_until = now + max(grace, _RECONNECT_SECONDS if last_look_failed else 0)
        self._last_look = now
        return now < self._doubts_until
