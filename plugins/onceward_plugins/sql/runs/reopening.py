"""Queueing a run again after it has ended."""

import time

import sqlalchemy as sa

from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_QUEUED, Run
from onceward.errors import FailedPrecondition
from onceward.stores.keys import run_id_of
from onceward_plugins.sql.runs.rows import pack, unfinished
from onceward_plugins.sql.runs.session_changes import lock_sessions_of
from onceward_plugins.sql.tables.runs import inbox, journal, runs


def reopen(connection: sa.Connection, key: str, event: Event, summary: Run) -> None:
    lock_sessions_of(connection, [key])
    reopened = (
        runs.update()
        .where(runs.c.key == key, runs.c.sequence == event.sequence - 1, ~unfinished)
        .values(
            sequence=event.sequence,
            phase=RUN_STATUS_QUEUED,
            ready_at=time.time(),
            finished_at=None,
            checked_fence=runs.c.fence,
            summary=summary.SerializeToString(),
        )
        .returning(runs.c.created_at, runs.c.session, runs.c.session_position)
    )
    if (run := connection.execute(reopened).first()) is None:
        return
    if run.session:
        _require_latest(connection, run.session, run.session_position)
    _void_cancels(connection, key)
    place = {"run_created_at": run.created_at, "run_key": key, "last_sequence": event.sequence}
    connection.execute(journal.insert(), place | {"events": pack([event])})


def _void_cancels(connection: sa.Connection, key: str) -> None:
    """One may have come as the run ended. Other mail, such as word of a restore, still counts."""
    for row in connection.execute(sa.select(inbox).filter_by(run_key=key)).all():
        if Event.FromString(row.event).HasField("run_stopping"):
            letter = inbox.update().filter_by(run_key=key, number=row.number)
            connection.execute(letter.values(event=b""))


def _require_latest(connection: sa.Connection, session: str, position: int) -> None:
    later = sa.select(runs.c.key).where(
        runs.c.session == session, runs.c.session_position > position
    )
    if key := connection.scalar(later.limit(1)):
        raise FailedPrecondition(
            "session_moved_on",
            f"The session has gone on with run {run_id_of(key)}. Send a new message instead.",
        )
