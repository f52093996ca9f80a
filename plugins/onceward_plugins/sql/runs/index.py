"""Finding runs and waiting items."""

import heapq
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from onceward._internal.limits import MAX_PAGE_BYTES
from onceward._internal.paging import page_size, page_token, read_page_token
from onceward.api.executor.v1.requests_pb2 import ListRunsRequest, ListWaitingItemsRequest
from onceward.api.executor.v1.run_pb2 import (
    RUN_STATUS_COMPLETED,
    RUN_STATUS_QUEUED,
    RUN_STATUS_RUNNING,
    RUN_STATUS_SUSPENDED,
    Run,
)
from onceward.api.executor.v1.waiting_pb2 import WAITING_KIND_INCOMPATIBLE, WaitingItem
from onceward.journal.signals import ALARM_KINDS
from onceward.stores.keys import run_key
from onceward_plugins.sql.backends.database import Database
from onceward_plugins.sql.runs.mailbox import item_key, read_item
from onceward_plugins.sql.runs.rows import (
    at_or_below,
    below,
    in_batches,
    target_name,
    undecided,
    undecided_unindexed,
)
from onceward_plugins.sql.tables.runs import NOT_AN_ALARM, NOT_COMPLETED, runs, waiting

_descendant = runs.alias("descendant")
# Not a parameter, or a prepared statement could not use the partial index.
_at_work = _descendant.c.phase <= sa.literal_column(str(RUN_STATUS_RUNNING))
# One expression, so that a wake-up passing up or down a tree is never seen half way.
_STATUS = sa.case(
    (runs.c.phase != RUN_STATUS_SUSPENDED, runs.c.phase),
    (sa.exists().where(below(_descendant.c.key, runs.c.key), _at_work), RUN_STATUS_RUNNING),
    (sa.exists().where(waiting.c.run_key == runs.c.key, undecided_unindexed), RUN_STATUS_SUSPENDED),
    (
        sa.exists().where(below(waiting.c.run_key, runs.c.key), undecided_unindexed),
        RUN_STATUS_SUSPENDED,
    ),
    else_=RUN_STATUS_QUEUED,
).label("status")
_SUMMARIES = sa.select(
    runs.c.key, runs.c.created_at, runs.c.summary, runs.c.sequence, runs.c.phase, _STATUS
)
_GET = _SUMMARIES.where(runs.c.key == sa.bindparam("run"))
_HEADS = sa.select(runs.c.key, runs.c.sequence, _STATUS).where(
    runs.c.key.in_(sa.bindparam("runs", expanding=True))
)
_MAX_RANGES = 100


class SqlRunIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, key: str) -> Run | None:
        rows = await self._database.rows(_GET, run=key)
        return _summary(rows[0]) if rows else None

    async def heads(self, keys: Collection[str]) -> dict[str, tuple[int, int]]:
        batches = in_batches(list(keys))

        def read(connection: sa.Connection) -> dict[str, tuple[int, int]]:
            return {
                row.key: (row.sequence, row.status)
                for some in batches
                for row in connection.execute(_HEADS, {"runs": some})
            }

        return await self._database.read(read)

    async def page(self, tenant: str, request: ListRunsRequest) -> tuple[list[Run], str]:
        size = page_size(request.page_size)
        query = _newest_first(_SUMMARIES, request.user, request.page_token)
        if request.parent_run_id:
            parent = run_key(tenant, request.parent_run_id)
            query = query.where(below(runs.c.key, parent))
            levels = [runs.c.parent == parent]
        else:
            query = query.where(runs.c.tenant == tenant)
            levels = [runs.c.parent.is_(None)]
        if request.status not in (0, RUN_STATUS_COMPLETED):
            query = query.where(sa.text(f"runs.{NOT_COMPLETED}"))
        if request.status:
            query = query.where(request.status == _STATUS)
        if target := target_name(request.target):
            query = query.where(runs.c.target == target)
            if request.include_children and not request.parent_run_id:
                levels.append(runs.c.parent.is_not(None))  # Asked apart, as each has an index.
        if request.session_id:
            query = query.where(runs.c.session_id == request.session_id)
        found = [await self._database.rows(query.where(level).limit(size + 1)) for level in levels]
        rows = list(heapq.merge(*found, key=lambda row: (row.created_at, row.key), reverse=True))
        return [_summary(row) for row in rows[:size]], _next_token(rows, size)

    async def unfinished_below(self, keys: Sequence[str]) -> list[Run]:
        found: dict[str, bytes] = {}
        for at in range(0, len(keys), _MAX_RANGES):
            trees = sa.or_(*(below(runs.c.key, key) for key in keys[at : at + _MAX_RANGES]))
            query = sa.select(runs.c.key, runs.c.summary).where(trees, runs.c.finished_at.is_(None))
            found |= {row.key: row.summary for row in await self._database.rows(query)}
        return [*map(Run.FromString, found.values())]

    async def tree(
        self, tenant: str, user: str, under: str, before: str, limit: int
    ) -> list[tuple[str, str]]:
        query = _newest_first(sa.select(runs.c.key, runs.c.created_at), user, before)
        query = query.where(at_or_below(runs.c.key, under) if under else runs.c.tenant == tenant)
        rows = await self._database.rows(query.limit(limit))
        return [(row.key, page_token(row.created_at, row.key)) for row in rows]

    async def waiting(
        self, tenant: str, user: str, request: ListWaitingItemsRequest
    ) -> tuple[list[WaitingItem], str]:
        size, position = page_size(request.page_size), (waiting.c.created_at, waiting.c.key)
        length = sa.func.length(waiting.c.arguments).label("length")
        columns = *position, waiting.c.item, waiting.c.decision, length
        query = sa.select(*columns).order_by(*position).limit(size + 1)
        if request.run_id:
            # The key holds the tenant. Naming it again would tempt the planner to the wrong index.
            query = query.where(at_or_below(waiting.c.run_key, run_key(tenant, request.run_id)))
            if not request.include_settled:
                query = query.where(undecided_unindexed)
        else:
            query = query.where(waiting.c.tenant == tenant, undecided)
        if user:
            query = query.where(waiting.c.user_id == user)
        if request.kind:
            query = query.where(waiting.c.kind == request.kind)
        if not request.run_id and request.kind not in ALARM_KINDS:
            query = query.where(sa.text(NOT_AN_ALARM))
        if request.page_token:
            query = query.where(sa.tuple_(*position) > _position(request.page_token))

        def read(connection: sa.Connection) -> tuple[list[WaitingItem], str]:
            rows = connection.execute(query).all()
            room = 0 if request.omit_arguments else MAX_PAGE_BYTES
            return _with_arguments(connection, rows[:size], room), _next_token(rows, size)

        return await self._database.read(read)

    async def waiting_item(self, tenant: str, item_id: str) -> WaitingItem | None:
        rows = await self._database.rows(
            sa.select(waiting).filter_by(key=item_key(tenant, item_id))
        )
        return read_item(rows[0]) if rows else None

    async def incompatible(self, fingerprints: Collection[str]) -> list[str]:
        query = sa.select(waiting.c.run_key, waiting.c.item)
        rows = await self._database.rows(
            query.where(
                undecided, sa.text(NOT_AN_ALARM), waiting.c.kind == WAITING_KIND_INCOMPATIBLE
            )
        )
        have = set(fingerprints)
        return [
            key for key, item in rows if have.issuperset(WaitingItem.FromString(item).fingerprints)
        ]


def _summary(row: Any) -> Run:
    run = Run.FromString(row.summary)
    run.status, run.last_sequence = row.status, row.sequence
    if row.phase != RUN_STATUS_SUSPENDED:  # It has been woken, perhaps to be cancelled.
        run.queued_behind = ""
    return run


def _newest_first(query: Any, user: str, token: str) -> Any:
    """Add the tenant only where no key holds it, or the planner will walk all of its runs."""
    query = query.order_by(runs.c.created_at.desc(), runs.c.key.desc())
    if user:
        query = query.where(runs.c.user_id == user)
    return (
        query.where(sa.tuple_(runs.c.created_at, runs.c.key) < _position(token)) if token else query
    )


def _position(token: str) -> sa.Tuple:
    return sa.tuple_(*map(sa.literal, read_page_token(token, float, str)))


def _next_token(rows: Sequence[Any], size: int) -> str:
    return page_token(rows[size - 1].created_at, rows[size - 1].key) if len(rows) > size else ""


def _with_arguments(connection: sa.Connection, rows: Sequence[Any], room: int) -> list[WaitingItem]:
    """The items, each with its arguments for as long as the page has room."""
    items = {row.key: WaitingItem.FromString(row.item) for row in rows}
    room, fitting = max(0, room - sum(len(row.item) for row in rows)), []
    for row in rows:
        if row.decision is not None:
            items[row.key].decision.MergeFromString(row.decision)
        if row.length > room:
            items[row.key].arguments_omitted = True
        elif row.length:
            room -= row.length
            fitting.append(row.key)
    query = sa.select(waiting.c.key, waiting.c.arguments).where(waiting.c.key.in_(fitting))
    for key, arguments in connection.execute(query) if fitting else ():
        items[key].arguments = arguments
    return list(items.values())
