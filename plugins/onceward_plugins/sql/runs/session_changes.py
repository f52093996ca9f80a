"""What new runs and commits do to sessions, in a few statements for a whole group.

Every writer locks sessions before runs, and each in the order of their keys.
"""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import sqlalchemy as sa

from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.memory_pb2 import Turn
from onceward.journal.status import has_ended
from onceward.stores.journal import Changes
from onceward_plugins.sql.backends.database import upsert_in
from onceward_plugins.sql.runs.large_turns import chunks_of, encode
from onceward_plugins.sql.runs.rows import unfinished
from onceward_plugins.sql.tables.runs import runs, sessions, turns

_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)
_LOCK = (
    sa.select(sessions.c.key)
    .where(sessions.c.key.in_(_KEYS))
    .order_by(sessions.c.key)
    .with_for_update()
)
_PLACES = sa.select(
    *runs.c["key", "tenant", "user_id", "session_id", "session", "session_position"]
).where(runs.c.key.in_(_KEYS))
_FIRST = (
    sa.select(runs.c.key)
    .where(runs.c.session == sessions.c.key, unfinished)
    .order_by(runs.c.session_position)
    .limit(1)
)
_FIRSTS = sa.select(
    sessions.c.key,
    _FIRST.scalar_subquery(),
    _FIRST.with_only_columns(runs.c.session_position).scalar_subquery(),
).where(sessions.c.key.in_(_KEYS))
_UPDATE = sessions.update().where(sessions.c.key == sa.bindparam("session"))
_ADD_TURN = turns.insert()


class SessionName(NamedTuple):
    key: str
    tenant: str
    user_id: str
    session_id: str


class QueuedRun(NamedTuple):
    key: str
    position: int


def lock_sessions_of(
    connection: sa.Connection, run_keys: Collection[str], others: Collection[str] = ()
) -> dict[str, Any]:
    """Locks the sessions that these runs queue in, and `others`. Returns the runs' places.

    A run that is joining holds the same lock. So either we see it, or it sees what we commit.
    """
    places = {row.key: row for row in connection.execute(_PLACES, {"keys": list(run_keys)})}
    keys = {*others, *(place.session for place in places.values() if place.session)}
    if keys and connection.dialect.name != "sqlite":
        connection.execute(_LOCK, {"keys": list(keys)})
    return places


def lock_for(
    connection: sa.Connection, run_keys: Collection[str], changes: Collection[Changes]
) -> dict[str, Any]:
    """As `lock_sessions_of` for a group of commits, unless none of them changes a session."""
    named = {change[0] for each in changes for change in (each.turn, each.unsettled) if change}
    if named or any(each.interruption or _leaves_session(each) for each in changes):
        return lock_sessions_of(connection, run_keys, named)
    return {}


def next_positions(connection: sa.Connection, names: Sequence[SessionName]) -> list[int]:
    """Gives each the next position in its session, which is created if need be, and locked."""
    counts, now = Counter(name.key for name in names), time.time()
    rows = [
        name._asdict() | {"position": counts[key], "unsettled": "", "used_at": now}
        for key, name in sorted({name.key: name for name in names}.items())
    ]
    moved = connection.execute(_move_on(connection.dialect.name), rows) if rows else ()
    numbers = {key: count(last - counts[key] + 1) for key, last in moved}
    return [next(numbers[name.key]) for name in names]


@cache
def _move_on(dialect: str) -> Any:
    insert = upsert_in(dialect, sessions)
    new = insert.excluded
    changed = {"position": sessions.c.position + new.position, "used_at": new.used_at}
    statement = insert.on_conflict_do_update(index_elements=["key"], set_=changed)
    return statement.returning(sessions.c.key, sessions.c.position)


def first_unfinished(connection: sa.Connection, keys: Collection[str]) -> dict[str, QueuedRun]:
    """By session, for those of these sessions that have such a run."""
    rows = connection.execute(_FIRSTS, {"keys": list(keys)}) if keys else ()
    return {session: QueuedRun(key, position) for session, key, position in rows if key}


def apply(
    connection: sa.Connection, by_run: Sequence[tuple[str, Changes]], places: Mapping[str, Any]
) -> list[tuple[str, Event]]:
    """Takes the places that `lock_for` gave. Returns the mail for other runs of the sessions."""
    mail = [
        (ahead, each.interruption)
        for key, each in by_run
        if each.interruption
        for ahead in _mark_interrupted(connection, places[key])
    ]
    _save_turns(connection, [(places[key], *each.turn) for key, each in by_run if each.turn])
    if unsettled := [each.unsettled for _, each in by_run if each.unsettled]:
        rows = [{"session": key, "unsettled": " ".join(digests)} for key, digests in unsettled]
        connection.execute(_UPDATE, rows)
    ended = [places[key] for key, each in by_run if _leaves_session(each) and places[key].session]
    firsts = first_unfinished(connection, {place.session for place in ended})
    successors = {
        first.key
        for place in ended
        if (first := firsts.get(place.session)) and first.position > place.session_position
    }
    return mail + [(key, Event()) for key in sorted(successors)]


def _leaves_session(changes: Changes) -> bool:
    release = changes.release
    return bool(release and release.summary.session_id and has_ended(release.summary))


def _mark_interrupted(connection: sa.Connection, place: Any) -> list[str]:
    """Returns the runs ahead of this one that no other has interrupted yet."""
    last = place.session_position - 1
    mark = sa.select(sessions.c.interrupted_through).filter_by(key=place.session)
    if (through := connection.scalar(mark) or 0) >= last:
        return []
    connection.execute(_UPDATE, {"session": place.session, "interrupted_through": last})
    is_new = runs.c.session_position.between(through + 1, last)
    ahead = sa.select(runs.c.key).where(runs.c.session == place.session, unfinished, is_new)
    return list(connection.scalars(ahead))


def _save_turns(connection: sa.Connection, saved: Sequence[tuple[Any, str, str, Turn]]) -> None:
    """Takes each turn with its run's place, its session and its agent."""
    names = [
        SessionName(session, place.tenant, place.user_id, place.session_id or "")
        for place, session, _, _ in saved
    ]
    positions = next_positions(connection, names)
    rows = [
        {
            "session": session,
            "agent": agent,
            "position": position,
            "replaces_history": turn.replaces_history,
            "turn": encode(turn, chunks_of(connection, session)),
        }
        for (_, session, agent, turn), position in zip(saved, positions, strict=True)
    ]
    if rows:
        connection.execute(_ADD_TURN, rows)
