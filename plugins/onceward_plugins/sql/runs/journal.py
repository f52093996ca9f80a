"""The journal in SQL: appending and reading. Claims, mail and budgets have their own modules."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from onceward._internal.limits import MAX_PAGE_BYTES
from onceward.api.executor.v1.budget_pb2 import Budget, Spend
from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.run_pb2 import Run
from onceward.api.executor.v1.waiting_pb2 import Decision, WaitingItem
from onceward.stores.actions import ActionChange
from onceward.stores.journal import Changes, Commit, Committed, Fenced, Hold, NewRun
from onceward.stores.keys import tenant_of
from onceward_plugins.sql.backends.database import Append, Database, Moved, T, Work
from onceward_plugins.sql.backends.group_commit import GroupCommitter, Item, Result, Write
from onceward_plugins.sql.runs import (
    actions,
    changes,
    large_inputs,
    mailbox,
    reopening,
    restores,
    session_changes,
    shared_budgets,
)
from onceward_plugins.sql.runs.claims import SqlClaims
from onceward_plugins.sql.runs.creation import create_runs, inserts_for, is_plain, size_of
from onceward_plugins.sql.runs.rows import lock_runs, pack, unpack
from onceward_plugins.sql.tables.runs import inbox, journal, runs

_QUIET_PASSES_FOR_STARTS = 48
"""gRPC takes a connection's calls one at a time, several passes of the event loop apart. Runs that
are not created together do not share their later commits either.
"""
_READS_PER_TENANT = 4
"""At a time. Thousands of runs may wake together, and the queue for a connection is everyone's."""
_KEY = sa.bindparam("key", type_=sa.Text)
_READ = (
    sa.select(journal.c.events)
    .where(
        journal.c.run_created_at
        == sa.select(runs.c.created_at).where(runs.c.key == _KEY).scalar_subquery(),
        journal.c.run_key == _KEY,
        journal.c.last_sequence > sa.bindparam("after"),
    )
    .order_by(journal.c.last_sequence)
)
_READ_PAGE = _READ.limit(sa.bindparam("limit"))
_SIZES = _READ_PAGE.with_only_columns(sa.func.length(journal.c.events))
_INBOX = (
    sa.select(inbox.c.number, inbox.c.event)
    .where(inbox.c.run_key == _KEY, inbox.c.number > sa.bindparam("after"))
    .order_by(inbox.c.number)
)


class SqlJournal(SqlClaims):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._creations = GroupCommitter(
            database, _noticing_restores(_create_group), quiet_passes=_QUIET_PASSES_FOR_STARTS
        )
        self._commits = GroupCommitter(database, _noticing_restores(_append_group))
        self._draws = GroupCommitter(database, _draw_group)
        self._readers = defaultdict[str, asyncio.Semaphore](
            partial(asyncio.Semaphore, _READS_PER_TENANT)
        )
        # One at a time, or the children of one parent could take every connection.
        self._reading_large_input = asyncio.Lock()

    async def create(self, run: NewRun) -> bool:
        return await self._creations.submit(run.key, run, size_of(run))

    async def append(self, commit: Commit) -> Committed:
        row = _append_of(commit)
        size = len(row.events) + (changes.size_of(commit.changes) if commit.changes else 0)
        return await self._commits.submit(commit.key, (row, commit.changes), size)

    async def read(self, key: str, after: int = 0, limit: int | None = None) -> list[Event]:
        def rows(connection: sa.Connection) -> Sequence[bytes]:
            values = {"key": key, "after": after}
            if limit is None:
                return connection.scalars(_READ, values).all()
            count = _rows_in_page(connection.scalars(_SIZES, values | {"limit": limit}).all())
            return connection.scalars(_READ_PAGE, values | {"limit": count}).all()

        events = unpack(await self._read_for(key, rows))
        if events and not after and (started := events[0].run_started).input_chunks:
            async with self._reading_large_input:
                if not await self._database.read(lambda c: large_inputs.restore(c, key, started)):
                    return []
        skipped = max(0, after + 1 - events[0].sequence) if events else 0
        return list(events[skipped:])[:limit]

    async def _read_for(self, key: str, work: Work[T]) -> T:
        async with self._readers[tenant_of(key)]:
            return await self._database.read(work)

    async def reopen(self, key: str, event: Event, summary: Run) -> None:
        await self._database.write(lambda c: reopening.reopen(c, key, event, summary))

    async def post(self, key: str, event: Event) -> None:
        await self._database.write(lambda connection: mailbox.post(connection, key, event))

    async def inbox(self, key: str, after: int) -> list[tuple[int, Event]]:
        place = {"key": key, "after": after}
        rows = await self._read_for(key, lambda c: c.execute(_INBOX, place).all())
        return [(number, Event.FromString(event)) for number, event in rows]

    async def unread(self, key: str) -> int:
        query = sa.select(sa.func.count()).select_from(inbox).where(inbox.c.run_key == key)
        return int((await self._database.rows(query))[0][0])

    async def decide(self, key: str, item_id: str, decision: Decision) -> WaitingItem | None:
        return await self._database.write(lambda c: mailbox.decide(c, key, item_id, decision))

    async def draw(
        self, hold: Hold, budgets: Mapping[str, Budget], spend: Spend, *, enforce: bool
    ) -> str | None:
        draw = shared_budgets.Draw(hold, budgets, spend, enforce)
        return await self._draws.submit(hold.key, draw, 0)


def _noticing_restores(write: Write[Item, Result]) -> Write[Item, Result]:
    """For a failover or a restore under a running executor."""

    async def checked(database: Database, group: list[Item]) -> Sequence[Result | Exception]:
        try:
            return await write(database, group)
        except Moved:
            await restores.notice(database)
            return await write(database, group)

    return checked


async def _create_group(database: Database, group: list[NewRun]) -> Sequence[bool | Exception]:
    if not all(map(is_plain, group)):
        return await database.write(partial(create_runs, database, new=group))
    created = await database.create(inserts_for(group))
    return [run.key in created for run in group]


async def _append_group(
    database: Database, group: list[tuple[Append, Changes | None]]
) -> Sequence[Committed | Exception]:
    batch = [row for row, _ in group]
    changing = {row.key: each for row, each in group if each and not changes.only_release(each)}

    def write(connection: sa.Connection) -> Sequence[Any]:
        places = session_changes.lock_for(connection, [row.key for row in batch], changing.values())
        woken = actions.waiters(connection, _actions_of(changing))
        if recipients := [*woken, *(key for each in changing.values() for key, _ in each.mail)]:
            lock_runs(connection, [*recipients, *(row.key for row in batch)])
        results = database.advance(connection, batch)
        passed = {key: changing[key] for key, *_ in results if key in changing}
        changes.apply(database, connection, passed, places)
        actions.apply(connection, _actions_of(passed), woken)
        return results

    results = await (database.write(write) if changing else database.append(batch))
    passed = {
        key: Committed(True, posted, revision, bool(is_restored))
        for key, posted, revision, is_restored in results
    }
    return [
        passed.get(row.key) or await database.read(partial(_explain_refusal, row=row))
        for row in batch
    ]


async def _draw_group(
    database: Database, group: list[shared_budgets.Draw]
) -> Sequence[str | Exception | None]:
    return await database.write(partial(shared_budgets.draw_all, group=group))


def _actions_of(by_run: Mapping[str, Changes]) -> list[tuple[str, ActionChange]]:
    return [
        (key.partition("/")[0], change) for key, each in by_run.items() for change in each.actions
    ]


def _append_of(commit: Commit) -> Append:
    events, release = commit.events, commit.changes and commit.changes.release
    first, last = events[0].sequence, events[-1].sequence
    row = Append(commit.key, commit.fence, first - 1, last, commit.if_posted, pack(events))
    return row._replace(**changes.released(release)) if release else row


def _explain_refusal(connection: sa.Connection, row: Append) -> Committed | Exception:
    query = sa.select(runs.c.fence, runs.c.sequence, runs.c.posted).where(runs.c.key == row.key)
    found = connection.execute(query).first()
    if found is None or found.fence != row.fence:
        return Fenced(row.key)
    if found.sequence not in (row.previous, row.last):
        return Fenced(f"{row.key} is at event {found.sequence}, not {row.previous}")
    # Only this holder appends under this fence, so `last` means that an earlier try got through.
    revision = changes.policy_revision(connection, row.key.partition("/")[0])
    return Committed(found.sequence == row.last, found.posted, revision)


def _rows_in_page(sizes: Sequence[int]) -> int:
    """As many as fit, and the first even if it does not."""
    return max(1, bisect_right(list(accumulate(sizes)), MAX_PAGE_BYTES)) if sizes else 0
