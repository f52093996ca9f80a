"""Deleting runs, sessions and users."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from onceward.api.admin.v1.operations_pb2 import Removed
from onceward.errors import FailedPrecondition
from onceward.stores.keys import run_id_of, run_key
from onceward_plugins.sql.admin.access import forget_user
from onceward_plugins.sql.admin.ownership import columns_naming
from onceward_plugins.sql.backends.database import Database
from onceward_plugins.sql.knowledge.learning_erasure import forget_learning
from onceward_plugins.sql.runs.rows import below, in_batches, is_notice, unfinished
from onceward_plugins.sql.runs.turn_erasure import forget_summaries, forget_turns
from onceward_plugins.sql.tables.runs import (
    actions,
    firings,
    journal,
    requests,
    runs,
    sessions,
    state,
)

Condition = sa.ColumnElement[bool]

_BATCH = 200
"""Trees or sessions to a transaction. On SQLite, every commit of a run waits for it."""
_SESSION_COLUMNS = "tenant", "user_id", "session_id"
_descendant = runs.alias("descendant")
# Only an undo or a notice can be at work below a run that has ended. A notice goes with its run.
_is_being_undone = sa.exists().where(
    below(_descendant.c.key, runs.c.key),
    _descendant.c.finished_at.is_(None),
    ~is_notice(_descendant),
)
_is_root = runs.c.parent.is_(None)


class SqlEraser:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def erase_run(self, tenant: str, run_id: str) -> Removed:
        key, removed = run_key(tenant, run_id), Removed()
        await self._require_ended(runs.c.key == key)
        # These come first, since only the run says whose memory to look in.
        for run in await self._database.rows(sa.select(runs).filter_by(key=key)):
            if run.session_id:
                await self._forget_summaries(run)
        await self._database.write(partial(_forget_turns, key=key, removed=removed))
        await self._delete_runs(removed, tenant, runs.c.key == key)
        return self._with_backups(removed)

    async def _forget_summaries(self, erased: Any) -> None:
        in_session = [runs.c[name] == getattr(erased, name) for name in _SESSION_COLUMNS]
        # Such a run, or a child of it, may have the text in memory, and could save it again.
        await self._require_ended(*in_session)
        later = sa.select(runs.c.created_at, runs.c.key)
        later = later.where(*in_session, runs.c.finished_at > erased.created_at)
        await self._in_batches(later, forget_summaries)

    async def erase_session(self, tenant: str, user: str, session_id: str) -> Removed:
        removed = await self._erase(tenant=tenant, user_id=user, session_id=session_id)
        return self._with_backups(removed)

    async def erase_user(self, tenant: str, user: str) -> Removed:
        def delete_rest(connection: sa.Connection) -> None:
            forget_learning(connection, tenant, user)
            forget_user(connection, tenant, user)
            for column in columns_naming("user"):
                rows = column.table.delete().where(column.table.c.tenant == tenant, column == user)
                removed.rows += connection.execute(rows).rowcount

        removed = await self._erase(tenant=tenant, user_id=user)
        await self._database.write(delete_rest)
        return self._with_backups(removed)

    async def prune(self, tenant: str, before: float) -> Removed:
        removed = Removed()
        old = runs.c.created_at < before, runs.c.finished_at < before
        await self._delete_runs(removed, tenant, *old)
        await self._delete_sessions(
            removed, sessions.c.tenant == tenant, sessions.c.used_at < before
        )
        expired = actions.c.tenant == tenant, actions.c.expires_at < before
        removed.rows += await self._database.change(actions.delete().where(*expired))
        has_run = sa.exists().where(runs.c.key == requests.c.run_key)
        refused = requests.c.tenant == tenant, requests.c.updated_at < before, ~has_run
        removed.rows += await self._database.change(requests.delete().where(*refused))
        prefix = run_key(tenant, "")
        is_own = sa.func.substr(firings.c.key, 1, len(prefix)) == prefix
        lapsed = firings.c.expires_at < before, is_own
        removed.rows += await self._database.change(firings.delete().where(*lapsed))
        return self._with_backups(removed)

    async def scrub(self, *, may_block: bool) -> bool:
        return await self._database.scrub(may_block=may_block)

    def _with_backups(self, removed: Removed) -> Removed:
        removed.backups_kept.extend(path.name for path in self._database.backups())
        return removed

    async def tenants(self) -> list[str]:
        query = sa.select(runs.c.tenant).distinct().union(sa.select(sessions.c.tenant).distinct())
        return [row[0] for row in await self._database.rows(query)]

    async def _erase(self, **place: str) -> Removed:
        def matching(table: sa.Table) -> list[Condition]:
            return [table.c[name] == value for name, value in place.items()]

        removed = Removed()
        await self._require_ended(*matching(runs))
        await self._delete_runs(removed, place["tenant"], *matching(runs))
        await self._delete_sessions(removed, *matching(sessions))
        await self._require_ended(*matching(runs))  # One may have been started meanwhile.
        return removed

    async def _require_ended(self, *which: Condition) -> None:
        query = (
            sa.select(runs.c.key).where(*which, _is_root, unfinished | _is_being_undone).limit(5)
        )
        if ids := [run_id_of(row.key) for row in await self._database.rows(query)]:
            raise FailedPrecondition(
                "runs_unfinished",
                f"Some runs have not ended, such as {', '.join(ids)}. Wait for them, or stop "
                "them with `onceward runs cancel`, and erase again.",
                details={"run_ids": " ".join(ids)},
            )

    async def _delete_runs(self, removed: Removed, tenant: str, *which: Condition) -> None:
        ended = runs.c.tenant == tenant, _is_root, ~unfinished, ~_is_being_undone
        query = sa.select(runs.c.created_at, runs.c.key).where(*which, *ended)
        await self._in_batches(query, partial(_delete_trees, tenant=tenant, removed=removed))

    async def _delete_sessions(self, removed: Removed, *which: Condition) -> None:
        query = sa.select(sessions.c.key).where(*which)
        await self._in_batches(query, partial(_delete_idle_sessions, which=which, removed=removed))

    async def _in_batches(
        self, query: sa.Select[*tuple[Any, ...]], delete: Callable[..., None]
    ) -> None:
        """Goes through a query once, in the order of its columns, of which one is `key`."""
        order = list(query.selected_columns)
        batch = query = query.order_by(*order).limit(_BATCH)
        while rows := await self._database.rows(batch):
            await self._database.write(partial(delete, keys=[row.key for row in rows]))
            batch = query.where(sa.tuple_(*order) > tuple(rows[-1]))


def _delete_trees(
    connection: sa.Connection, keys: list[str], tenant: str, removed: Removed
) -> None:
    def delete(table: Any, among: Callable[[Any], Condition], values: Sequence[Any]) -> None:
        for some in in_batches(values):
            removed.rows += connection.execute(table.delete().where(among(some))).rowcount

    def delete_in_tenant(column: sa.Column[Any], values: Sequence[Any]) -> None:
        delete(
            column.table, lambda some: (column.table.c.tenant == tenant) & column.in_(some), values
        )

    root = runs.alias("root")
    descendants = sa.select(runs.c.key).join(root, below(runs.c.key, root.c.key))
    found = [*keys, *connection.scalars(descendants.where(root.c.key.in_(keys)))]
    removed.runs += len(found)
    # The journal is found through its runs. They go next, so that no mail arrives after the rest.
    delete(journal, _in_journals_of, found)
    for column in [runs.c.key, *columns_naming("run_key")]:
        delete(column.table, column.in_, found)
    for column in columns_naming("run_id"):
        delete_in_tenant(column, [*map(run_id_of, found)])


def _in_journals_of(keys: Sequence[str]) -> Condition:
    places = sa.select(runs.c.created_at, runs.c.key).where(runs.c.key.in_(keys))
    return sa.tuple_(journal.c.run_created_at, journal.c.run_key).in_(
        places
    )  # As its index begins.


def _delete_idle_sessions(
    connection: sa.Connection, keys: list[str], which: Sequence[Condition], removed: Removed
) -> None:
    # A run that joins a session holds this lock, so either it is seen here or it starts afresh.
    locked = sa.select(sessions.c.key, sessions.c.tenant).where(sessions.c.key.in_(keys), *which)
    tenants = dict(connection.execute(locked.order_by(sessions.c.key).with_for_update()).all())
    busy = sa.select(runs.c.session).where(runs.c.session.in_(keys), unfinished)
    if not (idle := list(tenants.keys() - set(connection.scalars(busy)))):
        return
    for column in columns_naming("session"):
        rows = column.table.delete().where(column.in_(idle))
        if column.table is state:  # Its index begins with the tenant.
            rows = rows.where(state.c.tenant == tenants[idle[0]])
        removed.rows += connection.execute(rows).rowcount
    removed.rows += connection.execute(sessions.delete().where(sessions.c.key.in_(idle))).rowcount
    removed.sessions += len(idle)


def _forget_turns(connection: sa.Connection, key: str, removed: Removed) -> None:
    """Deletes what is remembered of a run's tree, and a session that was only the run's own."""
    owner = sa.select(runs.c.tenant, runs.c.user_id, runs.c.session_id).filter_by(key=key)
    if (run := connection.execute(owner).first()) is None:
        return
    theirs = sa.select(sessions.c.key).filter_by(
        tenant=run.tenant, user_id=run.user_id, session_id=run.session_id or ""
    )
    for session in connection.scalars(theirs.order_by(sessions.c.key)).all():
        deleted = forget_turns(connection, session, run_id_of(key))
        removed.rows += deleted
        if deleted and not run.session_id:
            _delete_idle_sessions(connection, [session], (), removed)
