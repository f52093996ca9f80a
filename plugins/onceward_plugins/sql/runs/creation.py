"""Inserting new runs."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from onceward._internal.clock import seconds_of
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_QUEUED, RUN_STATUS_RUNNING
from onceward.errors import FailedPrecondition
from onceward.stores.journal import NewRun
from onceward.stores.keys import ancestor_keys, run_id_of
from onceward_plugins.sql.backends.database import Database, RunInsert
from onceward_plugins.sql.runs import large_inputs, triggers
from onceward_plugins.sql.runs.chunks import CHUNK_BYTES
from onceward_plugins.sql.runs.rows import pack, target_name
from onceward_plugins.sql.runs.session_changes import (
    QueuedRun,
    SessionName,
    first_unfinished,
    next_positions,
)
from onceward_plugins.sql.tables.runs import runs

_MAX_ROWS = 1000
"""Of one statement. Most builds of SQLite allow it 32,766 parameters."""


def create_runs(
    database: Database, connection: sa.Connection, new: Sequence[NewRun]
) -> list[bool | Exception]:
    """Says of each run whether it was created. A busy session refuses only its own run."""
    spent = triggers.keep_ids(connection, [run.key for run in new if run.keeps_id])
    fresh = [run for run in new if run.key not in spent]
    positions = _join_sessions(connection, fresh)
    only_if_idle = [run for run in fresh if run.session and run.only_if_idle]
    others = [run for run in fresh if not (run.session and run.only_if_idle)]
    created = _insert(database, connection, others, positions)
    refused: dict[str, Exception] = {}
    # One for each session at a time, so that each sees those before it.
    while only_if_idle:
        busy = first_unfinished(connection, {run.session or "" for run in only_if_idle})
        refused |= _refusals(connection, [run for run in only_if_idle if run.session in busy], busy)
        firsts = {run.session: run for run in reversed(only_if_idle) if run.session not in busy}
        created |= _insert(database, connection, list(firsts.values()), positions)
        only_if_idle = [run for run in only_if_idle if firsts.get(run.session, run) is not run]
    return [refused.get(run.key) or run.key in created for run in new]


def _join_sessions(connection: sa.Connection, new: Sequence[NewRun]) -> dict[str, int]:
    """Returns the position of each run that has a session, by its key."""
    names = {
        run.key: SessionName(run.session, run.tenant, run.summary.user, run.summary.session_id)
        for run in new
        if run.session
    }
    return dict(zip(names, next_positions(connection, list(names.values())), strict=True))


def _refusals(
    connection: sa.Connection, new: Sequence[NewRun], busy: Mapping[str, QueuedRun]
) -> dict[str, Exception]:
    """A run that exists already is not refused, since its start is only being repeated."""
    existing = sa.select(runs.c.key).where(runs.c.key.in_([run.key for run in new]))
    repeated = set(connection.scalars(existing)) if new else set()
    refusals: dict[str, Exception] = {}
    for run in new:
        if run.key not in repeated:
            other = run_id_of(busy[run.session or ""].key)
            refusals[run.key] = FailedPrecondition(
                "session_busy",
                f"Session '{run.summary.session_id}' is busy with run {other}.",
                retryable=True,
                details={"run_id": other},
            )
    return refusals


def is_plain(run: NewRun) -> bool:
    """Whether its own two rows are all that there is to write."""
    return not run.session and not run.keeps_id and run.events[0].ByteSize() <= CHUNK_BYTES


def _insert(
    database: Database,
    connection: sa.Connection,
    new: Sequence[NewRun],
    positions: Mapping[str, int],
) -> set[str]:
    large = {run.key: found for run in new if (found := large_inputs.split(run.events[0]))}
    inserts, created = inserts_for(new, positions, large), set[str]()
    for start in range(0, len(inserts), _MAX_ROWS):
        created |= database.insert_runs(connection, inserts[start : start + _MAX_ROWS])
    for key in sorted(created & large.keys()):
        large_inputs.store(connection, key, large[key])
    return created


def inserts_for(
    new: Sequence[NewRun],
    positions: Mapping[str, int] = {},
    large: Mapping[str, large_inputs.LargeInput] = {},
) -> list[RunInsert]:
    """In the order of their keys, as every writer takes its locks."""
    inserts = []
    for run in sorted(new, key=lambda run: run.key):
        row, events = _row(run, positions.get(run.key)), run.events
        if found := large.get(run.key):
            row["input_bytes"], events = found.size, [found.event, *events[1:]]
        inserts.append(RunInsert(row, pack(events)))
    return inserts


def size_of(run: NewRun) -> int:
    return sum(event.ByteSize() for event in run.events)


def _row(run: NewRun, position: int | None) -> dict[str, Any]:
    ancestors, summary = ancestor_keys(run.key), run.summary
    return {
        "key": run.key,
        "tenant": run.tenant,
        "user_id": summary.user,
        "target": target_name(summary.target),
        "parent": ancestors[-1] if ancestors else None,
        "root": ancestors[0] if ancestors else None,
        "session_id": summary.session_id or None,
        "session": run.session,
        "session_position": position,
        "phase": RUN_STATUS_RUNNING if run.holder else RUN_STATUS_QUEUED,
        "holder": run.holder,
        "fence": 1 if run.holder else 0,
        "checked_fence": 1 if run.holder else 0,
        "sequence": run.events[-1].sequence,
        "posted": 0,
        "inbox_read": 0,
        "ready_at": None if run.holder else time.time(),
        "created_at": seconds_of(summary.create_time),
        "finished_at": None,
        "summary": summary.SerializeToString(),
        "input_bytes": None,
    }
