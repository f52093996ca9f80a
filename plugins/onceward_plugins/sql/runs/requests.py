"""Records of requests that came without an id."""

from functools import cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from onceward._internal.clock import seconds_of
from onceward.api.executor.v1.request_record_pb2 import RequestRecord
from onceward.stores.keys import run_key
from onceward_plugins.sql.backends.database import Database, upsert_in
from onceward_plugins.sql.backends.group_commit import GroupCommitter
from onceward_plugins.sql.tables.runs import requests

_PLACE = "tenant", "user_id", "key"
_GET = sa.select(requests.c.record).filter_by(**{name: sa.bindparam(name) for name in _PLACE})


class SqlRequests:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._puts = GroupCommitter(database, _put_group)

    async def get(self, tenant: str, user: str, key: str) -> RequestRecord | None:
        place = {"tenant": tenant, "user_id": user, "key": key}
        found = await self._database.read(lambda connection: connection.scalar(_GET, place))
        return RequestRecord.FromString(found) if found else None

    async def put(self, tenant: str, user: str, record: RequestRecord) -> RequestRecord:
        row = {
            "tenant": tenant,
            "user_id": user,
            "key": record.key,
            "version": record.version,
            "run_key": run_key(tenant, record.run_id),
            "updated_at": seconds_of(record.update_time),
            "record": (data := record.SerializeToString()),
        }
        return await self._puts.submit(run_key(tenant, record.key), row, len(data))


async def _put_group(database: Database, rows: list[dict[str, Any]]) -> list[RequestRecord]:
    """Returns the record that stands in each row's place."""

    def write(connection: sa.Connection) -> list[RequestRecord]:
        # In one order everywhere, so that two replicas' groups cannot deadlock.
        in_order = sorted(rows, key=itemgetter(*_PLACE))
        connection.execute(_put_if_newer(connection.dialect.name), in_order)
        return [RequestRecord.FromString(connection.scalar(_GET, row)) for row in rows]

    return await database.write(write)


@cache
def _put_if_newer(dialect: str) -> Any:
    insert = upsert_in(dialect, requests)
    return insert.on_conflict_do_update(
        index_elements=_PLACE,
        set_={new.name: new for new in insert.excluded if new.name not in _PLACE},
        where=requests.c.version < insert.excluded.version,
    )
