"""Who holds which run. Every change of holder raises the run's fence."""

import time
from collections.abc import Collection
from functools import cache
from typing import Any

import sqlalchemy as sa

from onceward.api.executor.v1.run_pb2 import RUN_STATUS_QUEUED, RUN_STATUS_RUNNING
from onceward.stores.journal import Hold
from onceward_plugins.sql.backends.database import Database, put
from onceward_plugins.sql.runs.rows import in_batches
from onceward_plugins.sql.tables.runs import executors, runs

_HOLD = (
    runs.c.key,
    runs.c.fence,
    runs.c.posted,
    runs.c.inbox_read,
    sa.func.coalesce(runs.c.input_bytes, 0),
)
# A run that another machine has just made ready may be stamped a little in this one's future.
_CLOCK_SKEW = 0.5
_KEYS = sa.select(runs.c.key)
_IS_LISTED = runs.c.key.in_(sa.bindparam("keys", expanding=True))
_IS_READY = runs.c.ready_at <= sa.bindparam("now")
_IS_HELD = runs.c.holder == sa.bindparam("by")
_LISTED_AND_READY = _KEYS.where(_IS_LISTED, _IS_READY)
_STILL_HELD = _KEYS.where(_IS_LISTED, _IS_HELD, runs.c.fence == sa.bindparam("under"))
_TAKE = (
    runs.update()
    .where(_IS_LISTED)
    .returning(*_HOLD)
    .values(
        holder=sa.bindparam("by"),
        fence=runs.c.fence + 1,
        checked_fence=runs.c.fence + 1,
        phase=RUN_STATUS_RUNNING,
        ready_at=None,
    )
)
_HELD = sa.select(*_HOLD).where(_IS_HELD)
_BACKLOG = sa.select(sa.func.count()).select_from(
    sa.select(runs.c.ready_at).where(_IS_READY).limit(sa.bindparam("limit")).subquery()
)
# Steps through the index from one tenant to the next, so that a long queue is not read to its end.
_BACKLOGS = sa.text("""
WITH RECURSIVE tenants (name) AS (
  SELECT (SELECT tenant FROM runs WHERE ready_at IS NOT NULL ORDER BY tenant, ready_at LIMIT 1)
  UNION ALL
  SELECT (SELECT tenant FROM runs WHERE ready_at IS NOT NULL AND tenant > name
          ORDER BY tenant, ready_at LIMIT 1)
  FROM tenants WHERE name IS NOT NULL)
SELECT name, (SELECT count(*) FROM (
  SELECT 1 FROM runs WHERE tenant = name AND ready_at <= :now LIMIT :limit) AS ready)
FROM tenants WHERE name IS NOT NULL
""")


class SqlClaims:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(
        self, holder: str, keys: Collection[str], now: float | None = None
    ) -> list[Hold]:
        now = (now or time.time()) + _CLOCK_SKEW
        return await self._take(holder, _LISTED_AND_READY, keys=list(keys), now=now)

    async def claim_ready(
        self,
        holder: str,
        limit: int,
        roots: Collection[str] | None = None,
        now: float | None = None,
        tenant: str | None = None,
    ) -> list[Hold]:
        query = _oldest_ready(tenant is not None, roots is not None)
        values = {"now": now or time.time(), "tenant": tenant}
        for batch in [[]] if roots is None else in_batches(list(roots)):
            some = values | {"roots": batch}
            if await self._database.rows(query, limit=1, **some):  # Idle, it takes no write lock.
                return await self._take(holder, query, limit=limit, **some)
        return []

    async def reclaim(self, holder: str, hold: Hold) -> Hold | None:
        taken = await self._take(holder, _STILL_HELD, keys=[hold.key], by=holder, under=hold.fence)
        return next(iter(taken), None)

    async def _take(self, holder: str, query: sa.Select[str], **values: Any) -> list[Hold]:
        def take(connection: sa.Connection) -> list[Hold]:
            if not (found := connection.scalars(_locking(query), values).all()):
                return []
            return [Hold(*row) for row in connection.execute(_TAKE, {"keys": found, "by": holder})]

        return await self._database.write(take)

    async def held_by(self, holder: str) -> list[Hold]:
        return [Hold(*row) for row in await self._database.rows(_HELD, by=holder)]

    async def evict(self, holder: str) -> list[str]:
        def evict(connection: sa.Connection) -> list[str]:
            held = runs.c.holder == holder
            connection.execute(
                sa.select(runs.c.key).where(held).order_by(runs.c.key).with_for_update()
            )
            connection.execute(executors.delete().where(executors.c.id == holder))
            freed = (
                runs.update()
                .where(held)
                .returning(runs.c.key)
                .values(
                    holder=None,
                    fence=runs.c.fence + 1,
                    phase=RUN_STATUS_QUEUED,
                    ready_at=time.time(),
                )
            )
            return list(connection.scalars(freed))

        return await self._database.write(evict)

    async def backlog(self, limit: int) -> int:
        return int((await self._database.rows(_BACKLOG, limit=limit, now=time.time()))[0][0])

    async def backlogs(self, limit: int, now: float | None = None) -> dict[str, int]:
        rows = await self._database.rows(_BACKLOGS, limit=limit, now=now or time.time())
        return {tenant: count for tenant, count in rows if count}

    async def enlist(self, holder: str, fingerprints: Collection[str]) -> None:
        row = {"id": holder, "fingerprints": " ".join(fingerprints), "started_at": time.time()}
        await self._database.write(lambda connection: put(connection, executors, row))

    async def holders(self) -> list[str]:
        holding = sa.select(runs.c.holder).where(runs.c.holder.is_not(None))
        return [
            row[0] for row in await self._database.rows(holding.union(sa.select(executors.c.id)))
        ]

    async def able_holders(self, fingerprints: Collection[str]) -> list[str]:
        rows = await self._database.rows(sa.select(executors.c.id, executors.c.fingerprints))
        return [holder for holder, has in rows if set(has.split()).issuperset(fingerprints)]


@cache
def _oldest_ready(of_tenant: bool, under_roots: bool) -> sa.Select[str]:
    query = _KEYS.where(_IS_READY).order_by(runs.c.ready_at).limit(sa.bindparam("limit"))
    if of_tenant:
        query = query.where(runs.c.tenant == sa.bindparam("tenant"))
    if under_roots:
        root = sa.func.coalesce(runs.c.root, runs.c.key)
        query = query.where(root.in_(sa.bindparam("roots", expanding=True)))
    return query


@cache
def _locking(query: sa.Select[str]) -> sa.Select[str]:
    return query.with_for_update(skip_locked=True)
