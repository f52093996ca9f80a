"""Triggers' states, and the ids of the runs that they have started."""

from collections.abc import Collection

import sqlalchemy as sa

from onceward._internal.clock import timestamp
from onceward.api.executor.v1.trigger_pb2 import TriggerState
from onceward_plugins.sql.backends.database import Database, upsert
from onceward_plugins.sql.tables.runs import firings, triggers

_GET = sa.select(triggers.c.state).filter_by(tenant=sa.bindparam("tenant"), id=sa.bindparam("id"))
_FIRED = sa.select(firings.c.key).filter_by(key=sa.bindparam("key"))


class SqlTriggers:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, tenant: str, trigger_id: str) -> TriggerState:
        place = {"tenant": tenant, "id": trigger_id}
        found = await self._database.read(lambda connection: connection.scalar(_GET, place))
        return TriggerState.FromString(found or b"")

    async def put(self, tenant: str, trigger_id: str, state: TriggerState) -> bool:
        place = {"tenant": tenant, "id": trigger_id}
        values = {"version": state.version, "state": state.SerializeToString()}

        def put(connection: sa.Connection) -> bool:
            statement = upsert(connection, triggers).on_conflict_do_update(
                index_elements=list(place), set_=values, where=triggers.c.version < state.version
            )
            return bool(connection.scalar(statement.returning(triggers.c.id), place | values))

        return await self._database.write(put)

    async def has_fired(self, run_key: str) -> bool:
        place = {"key": run_key}
        return bool(await self._database.read(lambda connection: connection.scalar(_FIRED, place)))

    async def expire_firing(self, run_key: str, time: float) -> None:
        await self._database.change(firings.update().filter_by(key=run_key).values(expires_at=time))


def keep_ids(connection: sa.Connection, keys: Collection[str]) -> set[str]:
    """Takes these keys. Returns those that had been taken before."""
    if not keys:
        return set()
    rows = [{"key": key} for key in sorted(keys)]
    statement = upsert(connection, firings).values(rows).on_conflict_do_nothing()
    return set(keys) - set(connection.scalars(statement.returning(firings.c.key)))


def skip_missed_slots(connection: sa.Connection, until: float, leap: int) -> None:
    """After a restore, a slot that seems missed may have had its run, so none is caught up."""
    for row in connection.execute(sa.select(triggers).with_for_update()).all():
        state = TriggerState.FromString(row.state)
        if state.schedule:
            state.version, state.starting = state.version + leap, False
            state.decided_time.CopyFrom(timestamp(until))
            state.note = f"The database was restored. If {row.id} missed slots, they are skipped."
            own = triggers.update().filter_by(tenant=row.tenant, id=row.id)
            connection.execute(own.values(version=state.version, state=state.SerializeToString()))
