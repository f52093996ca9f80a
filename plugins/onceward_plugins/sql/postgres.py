"""PostgreSQL, through asyncpg."""

import asyncio
import copy
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from onceward.errors import FailedPrecondition, InvalidArgument, OncewardError, Unavailable
from onceward.secrets import protect
from onceward_plugins.sql.database import ADVANCE, Append, Database, T, Work, in_transaction

_APPEND = f"""
WITH given AS (
  SELECT * FROM unnest($1::text[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::bytea[])
    AS given (key, fence, previous, last, if_posted, events)),
batch AS MATERIALIZED (
  SELECT given.* FROM given,
    LATERAL (SELECT FROM runs WHERE runs.key = given.key FOR UPDATE) AS locked),
advanced AS ({ADVANCE}),
written AS (
  INSERT INTO journal (run_key, last_sequence, events)
  SELECT given.key, last, events FROM given JOIN advanced ON advanced.key = given.key)
SELECT * FROM advanced
"""
_SESSION = {
    "application_name": "onceward",
    "synchronous_commit": "on",
    # A paused process must not keep its row locks for longer than its lease.
    "idle_in_transaction_session_timeout": "4s",
    # Every query has an index made for it, but a plan cached while a table was small would scan.
    "enable_seqscan": "off",
    "jit": "off",
}
TRANSACTION_SECONDS = 10.0
"""A connection may go silent, as in a failover, and all of an executor's commits wait on it."""
_SCHEMA_LOCK = 0x6F6E6365
# SQLSTATE classes: connection, read-only or timed-out transaction, deadlock, resources, locks,
# shutdown, I/O.
_PASSING = ("08", "25", "40", "53", "55", "57", "58")
_LASTING = ("28", "3D", "42501")


class Postgres(Database):
    is_local = False
    now_ms = sa.literal_column(
        "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)", sa.BigInteger
    )

    def __init__(self, url: str) -> None:
        dsn = "postgresql://" + url.partition("://")[2]
        parts = urlsplit(dsn)
        if parts.password and parts.password != parts.username:
            protect(unquote(parts.password))
        self.name = parts.netloc.rpartition("@")[2] + parts.path
        self._seconds: float | None = TRANSACTION_SECONDS
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=lambda: asyncpg.connect(
                dsn, timeout=5, command_timeout=300, server_settings=_SESSION
            ),
            isolation_level="AUTOCOMMIT",
            pool_reset_on_return=None,
            pool_size=8,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
        )

    async def read(self, work: Work[T]) -> T:
        try:
            connection = await self._engine.connect().start()
            try:
                async with asyncio.timeout(self._seconds):
                    return await connection.run_sync(work)
            except TimeoutError:
                await self._engine.dispose(close=False)  # Its other connections may be silent too.
                raise
            finally:
                await connection.close()
        except (
            sa.exc.SQLAlchemyError,
            asyncpg.PostgresError,
            asyncpg.InterfaceError,
            OSError,
        ) as error:
            if explained := self._explain(error):
                raise explained from None
            raise

    async def write(self, work: Work[T]) -> T:
        return await self.read(lambda connection: in_transaction(connection, "BEGIN", work))

    async def append(self, work: Work[T]) -> T:
        return await self.read(work)  # One statement is its own transaction.

    def advance(self, connection: sa.Connection, batch: Sequence[Append]) -> Sequence[Any]:
        # Rows are locked in the order given, which is the order of their keys.
        columns = tuple(map(list, zip(*sorted(batch), strict=True)))
        return connection.exec_driver_sql(_APPEND, columns).all()

    def unhurried(self) -> Self:
        other = copy.copy(self)
        other._seconds = None
        return other

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    async def close(self) -> None:
        await self._engine.dispose()

    def _explain(self, error: Exception) -> OncewardError | None:
        cause = getattr(error, "orig", None) or error
        state = getattr(cause, "sqlstate", None) or ""
        reason = str(cause).splitlines()[0] if str(cause) else "it did not answer in time"
        problem = f"Cannot use PostgreSQL at {self.name}: {reason}"
        lost = isinstance(error, OSError | asyncpg.InterfaceError | sa.exc.TimeoutError)
        if lost or getattr(error, "connection_invalidated", False) or state.startswith(_PASSING):
            return Unavailable("store_unavailable", problem)
        if state.startswith(_LASTING):
            return FailedPrecondition("store_unusable", problem)
        if state.startswith("22"):
            return InvalidArgument("invalid_request", f"A value cannot be stored: {reason}")
        return None
