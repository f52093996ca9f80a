"""Applies what commits together with a run's events."""

import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from onceward.api.executor.v1.run_pb2 import RUN_STATUS_RUNNING, RUN_STATUS_SUSPENDED
from onceward.journal.status import has_ended
from onceward.stores.journal import Changes, Release
from onceward_plugins.sql.backends.database import Database, upsert
from onceward_plugins.sql.runs import creation, mailbox, session_changes, sessions
from onceward_plugins.sql.tables.runs import inbox, policies, runs

_UPDATE_RUN = runs.update().where(runs.c.key == sa.bindparam("run"))
_DELETE_READ = inbox.delete().where(
    inbox.c.run_key == sa.bindparam("run"), inbox.c.number <= sa.bindparam("inbox_read")
)
_ROW_BYTES = 512
"""Writing a small row takes about as long as writing so many bytes more."""


def apply(
    database: Database,
    connection: sa.Connection,
    by_run: Mapping[str, Changes],
    places: Mapping[str, Any],
) -> None:
    """The runs are locked, and their commits are written. That includes their releases, so that
    mail between two runs of one group wakes the one that parked. `places` is what
    `session_changes.lock_for` gave.
    """
    ordered = sorted(by_run.items())
    if read := [{"run": key, "inbox_read": each.read} for key, each in ordered if each.read]:
        connection.execute(_UPDATE_RUN, read)
        connection.execute(_DELETE_READ, read)
    mailbox.open_items(connection, [(key, item) for key, each in ordered for item in each.opened])
    withdrawn = [mailbox.item_key(key, id) for key, each in ordered for id in each.withdrawn]
    mailbox.withdraw_items(connection, withdrawn)
    if phases := [
        {"run": key, "phase": RUN_STATUS_SUSPENDED if each.suspended else RUN_STATUS_RUNNING}
        for key, each in ordered
        if each.suspended is not None
    ]:
        connection.execute(_UPDATE_RUN, phases)
    children = [child for _, each in ordered for child in each.children]
    if children and not all(created := creation.create_runs(database, connection, children)):
        raise ValueError(f"The child {children[created.index(False)].key} already exists.")
    mail = session_changes.apply(connection, ordered, places)
    sessions.write_state(connection, [write for _, each in ordered for write in each.writes])
    mailbox.post_all(connection, mail + [letter for _, each in ordered for letter in each.mail])


def only_release(changes: Changes) -> bool:
    """Whether there is nothing to apply."""
    release = changes.release
    return changes == Changes(release=release) and not (release and release.summary.session_id)


def size_of(changes: Changes) -> int:
    """The bytes of those changes that can be far larger than the commit's own events."""
    turn = changes.turn[2].ByteSize() if changes.turn else 0
    rows = len(changes.mail) + len(changes.writes)
    return turn + rows * _ROW_BYTES + sum(map(creation.size_of, changes.children))


def released(release: Release) -> dict[str, Any]:
    ended = has_ended(release.summary)
    return {
        "holder": release.handover_target,
        "phase": RUN_STATUS_RUNNING if release.handover_target else release.summary.status,
        "ready_at": None if release.handover_target else release.ready_at,
        "finished_at": time.time() if ended else None,
        "summary": release.summary.SerializeToString(),
    }


def policy_revision(connection: sa.Connection, tenant: str) -> int:
    return connection.scalar(sa.select(policies.c.revision).where(policies.c.tenant == tenant)) or 0


def raise_policy_revision(
    connection: sa.Connection, tenant: str, if_revision: int | None = None
) -> bool:
    """Has every run of the tenant look at its policy again before it sends anything more."""
    statement = upsert(connection, policies).values(tenant=tenant, revision=1)
    statement = statement.on_conflict_do_update(
        index_elements=["tenant"],
        set_={"revision": policies.c.revision + 1},
        where=None if if_revision is None else policies.c.revision == if_revision,
    )
    return bool(connection.execute(statement).rowcount)
