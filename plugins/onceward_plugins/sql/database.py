"""What the store needs of a database.

Queries are plain synchronous SQLAlchemy Core, written once. SQLite runs them on its threads and
PostgreSQL on the event loop, so a whole transaction costs one hop, not one per statement.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import sqlalchemy as sa

T = TypeVar("T")
Work = Callable[[sa.Connection], T]


class Append(NamedTuple):
    """One commit's row of the journal, and the conditions on writing it."""

    key: str
    fence: int
    previous: int
    last: int
    if_posted: int | None
    events: bytes


# The fence check. `batch` holds one Append per run; a run whose conditions fail is left out.
ADVANCE = """
UPDATE runs SET sequence = batch.last FROM batch
WHERE runs.key = batch.key AND runs.fence = batch.fence AND runs.sequence = batch.previous
  AND runs.posted = coalesce(batch.if_posted, runs.posted)
RETURNING runs.key, runs.posted,
  coalesce((SELECT revision FROM policies WHERE policies.tenant = runs.tenant), 0) AS revision
"""


class Database(ABC):
    """Each method raises Unavailable for a failure that may pass, such as a lost connection."""

    name: str
    """For messages. It holds no password."""
    now_ms: sa.ColumnElement[int]
    """The database's clock."""
    is_local: bool

    @abstractmethod
    async def read(self, work: Work[T]) -> T:
        """Runs queries outside any transaction."""

    @abstractmethod
    async def write(self, work: Work[T]) -> T:
        """Runs a transaction, which is durable when this returns."""

    @abstractmethod
    def advance(self, connection: sa.Connection, batch: Sequence[Append]) -> Sequence[Any]:
        """Runs ADVANCE and writes the journal rows of the runs that pass it, all at once."""

    async def append(self, work: Work[T]) -> T:
        """As `write`, for work whose only change is one call of `advance`."""
        return await self.write(work)

    def unhurried(self) -> Self:
        """The same database, for work that no run waits on and that may take minutes."""
        return self

    @abstractmethod
    def lock_schema(self, connection: sa.Connection) -> None:
        """Keeps other migrations out until this transaction ends."""

    def copy_to(self, target: Path) -> None:  # noqa: B027
        """Copies what a local database has committed. It blocks, so call it from within work."""

    @abstractmethod
    async def close(self) -> None: ...

    async def rows(self, query: sa.Executable) -> Sequence[Any]:
        return await self.read(lambda connection: connection.execute(query).all())

    async def change(self, statement: sa.Executable) -> int:
        """Runs one statement, and returns how many rows it touched."""
        return await self.write(lambda connection: connection.execute(statement).rowcount)


def in_transaction(connection: sa.Connection, begin: str, work: Work[T]) -> T:
    connection.exec_driver_sql(begin)
    try:
        result = work(connection)
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        with suppress(sa.exc.SQLAlchemyError):  # The failure may have ended the transaction.
            connection.exec_driver_sql("ROLLBACK")
        raise
    return result


def upsert(connection: sa.Connection, table: sa.Table) -> Any:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def put(connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> None:
    """Inserts a row, or overwrites the one with its primary key."""
    keys = [column.name for column in table.primary_key]
    rest = {name: value for name, value in row.items() if name not in keys}
    statement = upsert(connection, table).values(row)
    connection.execute(statement.on_conflict_do_update(index_elements=keys, set_=rest))
