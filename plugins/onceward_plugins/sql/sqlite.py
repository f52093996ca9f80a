"""SQLite: one writer thread, a few readers, and a sync to disk on every commit."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa

from onceward.errors import FailedPrecondition, InvalidArgument, Unavailable
from onceward_plugins.sql.database import ADVANCE, Append, Database, T, Work, in_transaction

_BUSY_SECONDS = 10
_PASSING = ("BUSY", "LOCKED", "FULL", "IOERR", "NOMEM", "PROTOCOL")
_LASTING = ("CANTOPEN", "CORRUPT", "NOTADB", "READONLY", "PERM")
# SQLite's own lock is polled, so a busy executor's commits could starve its heartbeat.
_write_locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()


class Sqlite(Database):
    is_local = True
    now_ms = sa.literal_column(
        "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)", sa.BigInteger
    )

    def __init__(self, url: str) -> None:
        path = url.partition(":///")[2]
        if path in ("", ":memory:"):
            raise InvalidArgument(
                "invalid_setting", "ONCEWARD_DATABASE_URL must name a file: sqlite:///PATH."
            )
        self._path = Path(path).absolute()
        self.name = str(self._path)
        self._engine = sa.create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._turn_to_write = _write_locks.setdefault(self._path, threading.Lock())
        self._writer = ThreadPoolExecutor(1, "sqlite-writer")
        self._readers = ThreadPoolExecutor(2, "sqlite-reader")
        self._connections: dict[int, sa.Connection] = {}

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, _BUSY_SECONDS, check_same_thread=False)
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
                return connection
            except sqlite3.Error as error:
                # Switching a new file to WAL ignores the busy time-out.
                if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(0.01)

    async def read(self, work: Work[T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, work)

    async def write(self, work: Work[T]) -> T:
        def transaction(connection: sa.Connection) -> T:
            with self._turn_to_write:
                return in_transaction(connection, "BEGIN IMMEDIATE", work)

        return await asyncio.get_running_loop().run_in_executor(
            self._writer, self._run, transaction
        )

    def _run(self, work: Work[T]) -> T:
        try:
            if (thread := threading.get_ident()) not in self._connections:
                self._connections[thread] = self._engine.connect()
            return work(self._connections[thread])
        except OSError as error:
            raise FailedPrecondition(
                "store_unusable", f"Cannot open {self.name}: {error}"
            ) from None
        except sa.exc.DBAPIError as error:
            code = getattr(error.orig, "sqlite_errorname", "").removeprefix("SQLITE_")
            problem = f"Cannot use the database {self.name}: {error.orig}."
            if code.startswith(_PASSING):
                raise Unavailable("store_unavailable", problem) from None
            if code.startswith(_LASTING):
                raise FailedPrecondition("store_unusable", problem) from None
            raise

    def advance(self, connection: sa.Connection, batch: Sequence[Append]) -> Sequence[Any]:
        # Multi-row statements, because each step of an executemany gives up the GIL and waits.
        advanced = connection.exec_driver_sql(
            f"WITH batch (key, fence, previous, last, if_posted) AS ({_values(len(batch), 5)}) "
            + ADVANCE,
            tuple(chain.from_iterable(row[:5] for row in batch)),
        ).all()
        if passed := {row[0] for row in advanced}:
            rows = [(row.key, row.last, row.events) for row in batch if row.key in passed]
            connection.exec_driver_sql(
                f"INSERT INTO journal (run_key, last_sequence, events) {_values(len(rows), 3)}",
                tuple(chain.from_iterable(rows)),
            )
        return advanced

    def lock_schema(self, connection: sa.Connection) -> None:
        """Every write transaction is already alone."""

    def copy_to(self, target: Path) -> None:
        target.touch(mode=0o600)
        with closing(self._connect()) as source, closing(sqlite3.connect(target)) as copy:
            source.backup(copy)

    async def close(self) -> None:
        def finish() -> None:
            self._writer.shutdown()
            self._readers.shutdown()
            for connection in self._connections.values():
                connection.close()

        await asyncio.to_thread(finish)


def _values(rows: int, columns: int) -> str:
    return "VALUES " + ",".join([f"({','.join('?' * columns)})"] * rows)
