"""Sessions, turns and state."""

from collections.abc import Sequence

import sqlalchemy as sa

from onceward._internal.limits import KIB
from onceward.api.executor.v1.call_pb2 import StateWrite
from onceward.api.executor.v1.memory_pb2 import Turn
from onceward.stores.memory import Head, Owner, Session
from onceward_plugins.sql.backends.database import Database, put
from onceward_plugins.sql.runs.large_turns import chunks_of, decode
from onceward_plugins.sql.runs.rows import unfinished
from onceward_plugins.sql.tables.runs import runs, sessions, state, turns

_FEW_VALUES = 100
_SMALL_BYTES = 16 * KIB
_FIRST_FEW = (
    sa.select(state.c.name, sa.case((sa.func.length(state.c.value) <= _SMALL_BYTES, state.c.value)))
    .filter_by(**{name: sa.bindparam(name) for name in ("tenant", "app", "user_id", "session")})
    .limit(_FEW_VALUES + 1)
)
_GET_SESSION = sa.select(sessions.c.position, sessions.c.unsettled).where(
    sessions.c.key == sa.bindparam("session")
)
_PLACE_IF_UNFINISHED = sa.select(runs.c.session, runs.c.session_position).where(
    runs.c.key == sa.bindparam("run"), unfinished
)
_AHEAD = (
    sa.select(runs.c.key)
    .where(runs.c.session == sa.bindparam("session"), unfinished)
    .where(runs.c.session_position < sa.bindparam("position"))
    .order_by(runs.c.session_position)
)
_JUST_AHEAD = _AHEAD.order_by(None).order_by(runs.c.session_position.desc()).limit(1)
_KNOWN = (
    turns.c.session == sa.bindparam("session"),
    turns.c.agent == sa.bindparam("agent"),
    turns.c.position <= sa.bindparam("through"),
)
_NEWEST_FIRST = sa.select(turns.c.turn).where(*_KNOWN).order_by(turns.c.position.desc())
_HEAD = sa.select(
    sa.select(sa.func.count()).where(*_KNOWN).scalar_subquery(),
    _NEWEST_FIRST.limit(1).scalar_subquery(),
)
_LAST_SUMMARY = sa.select(sa.func.max(turns.c.position)).where(*_KNOWN, turns.c.replaces_history)
_RECALLED = _NEWEST_FIRST.where(
    turns.c.position >= sa.func.coalesce(_LAST_SUMMARY.correlate(None).scalar_subquery(), 0)
)


class SqlTurns:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def ahead_of(self, key: str, limit: int | None = None) -> list[str]:
        query = _AHEAD.limit(limit)
        return await self._database.read(lambda c: _ahead_of(c, key, query))

    async def just_ahead_of(self, key: str) -> str | None:
        found = await self._database.read(lambda c: _ahead_of(c, key, _JUST_AHEAD))
        return found[0] if found else None

    async def session(self, session: str) -> Session:
        place = {"session": session}
        row = await self._database.read(lambda c: c.execute(_GET_SESSION, place).first())
        return Session(row.position, row.unsettled.split()) if row else Session(0, [])

    async def head(self, session: str, agent: str, through: int) -> Head:
        place = {"session": session, "agent": agent, "through": through}
        count, latest = await self._database.read(lambda c: c.execute(_HEAD, place).one())
        return Head(count, Turn.FromString(latest or b"").id)

    async def turns(self, session: str, agent: str, through: int, window: int | None) -> list[Turn]:
        place = {"session": session, "agent": agent, "through": through}

        def read(connection: sa.Connection) -> list[Turn]:
            bodies = connection.scalars(_RECALLED.limit(window), place).all()
            chunks = chunks_of(connection, session)
            return [decode(body, chunks) for body in reversed(bodies)]

        return await self._database.read(read)


class SqlState:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, owners: Sequence[Owner]) -> list[StateWrite]:
        def read(connection: sa.Connection) -> list[StateWrite]:
            values = sa.select(state.c.name, state.c.value)
            return [
                StateWrite(scope=owner.scope, key=name, value=value)
                for owner in owners
                for name, value in connection.execute(values.filter_by(**_owner_columns(owner)))
            ]

        return await self._database.read(read)

    async def load_if_small(self, owner: Owner) -> list[StateWrite] | None:
        rows = await self._database.read(
            lambda c: c.execute(_FIRST_FEW, _owner_columns(owner)).all()
        )
        if len(rows) > _FEW_VALUES or any(value is None for _, value in rows):
            return None
        return [StateWrite(scope=owner.scope, key=name, value=value) for name, value in rows]

    async def value(self, owner: Owner, name: str) -> bytes:
        query = sa.select(state.c.value).filter_by(**_owner_columns(owner), name=name)
        rows = await self._database.rows(query)
        return rows[0].value if rows else b""


def _owner_columns(owner: Owner) -> dict[str, str]:
    return {
        "tenant": owner.tenant,
        "app": owner.app,
        "user_id": owner.user,
        "session": owner.session,
    }


def write_state(connection: sa.Connection, writes: Sequence[tuple[Owner, StateWrite]]) -> None:
    """Of two writes of one value, the later counts. Rows are locked in one order."""
    latest = {(owner, write.key): write.value for owner, write in writes}
    rows = [
        {**_owner_columns(owner), "name": name, "value": value}
        for (owner, name), value in sorted(latest.items())
    ]
    if kept := [row for row in rows if row["value"]]:
        put(connection, state, *kept)
    if deleted := [row for row in rows if not row["value"]]:
        place = {
            column.name: sa.bindparam(column.name, type_=sa.Text) for column in state.primary_key
        }
        connection.execute(state.delete().filter_by(**place), deleted)


def _ahead_of(connection: sa.Connection, key: str, query: sa.Executable) -> list[str]:
    session, position = connection.execute(_PLACE_IF_UNFINISHED, {"run": key}).first() or ("", 0)
    place = {"session": session, "position": position}
    return list(connection.scalars(query, place)) if session else []
