"""Large values, cut into chunks that are kept by digest, once for each owner."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import sqlalchemy as sa
from google.protobuf.message import Message

from onceward._internal.ids import sha256
from onceward._internal.limits import KIB
from onceward_plugins.sql.backends.database import upsert
from onceward_plugins.sql.runs.rows import in_batches

CHUNK_BYTES = 32 * KIB


def cut(pieces: Iterable[Message]) -> Iterator[tuple[str, memoryview]]:
    """Each piece begins a chunk, so one cannot shift the next. Joined, they parse as one."""
    for piece in pieces:
        encoded = memoryview(piece.SerializeToString())
        for start in range(0, len(encoded), CHUNK_BYTES):
            chunk = encoded[start : start + CHUNK_BYTES]
            yield sha256(bytes(chunk)), chunk


class Chunks:
    """Those of one owner, in the table whose `column` names it."""

    def __init__(self, connection: sa.Connection, column: sa.Column[str], owner: str) -> None:
        self._connection = connection
        self._table = column.table
        self._owner = {column.name: owner}

    def store(self, chunks: Mapping[str, memoryview]) -> None:
        known = self._select(list(chunks), self._table.c.digest)
        if rows := [
            self._owner | {"digest": digest, "data": bytes(chunks[digest])}
            for digest in sorted(chunks.keys() - known.keys())
        ]:
            insert = upsert(self._connection, self._table).on_conflict_do_nothing()
            self._connection.execute(insert, rows)

    def join(self, digests: Sequence[str]) -> bytes | None:
        """Returns None if they have been erased since their digests were read."""
        chunks = self._select(list(set(digests)), self._table.c.data)
        return b"".join([chunks[each] for each in digests]) if chunks.keys() == {*digests} else None

    def keep_only(self, digests: Collection[str]) -> None:
        stored = self._connection.scalars(sa.select(self._table.c.digest).filter_by(**self._owner))
        if unused := [{"unused": digest} for digest in stored if digest not in digests]:
            rows = self._table.delete().filter_by(**self._owner, digest=sa.bindparam("unused"))
            self._connection.execute(rows, unused)

    def _select(self, digests: list[str], column: sa.ColumnElement[bytes]) -> dict[str, bytes]:
        digest = self._table.c.digest
        query = sa.select(digest, column.label("wanted")).filter_by(**self._owner)
        return {
            row.digest: row.wanted
            for some in in_batches(digests)
            for row in self._connection.execute(query.where(digest.in_(some)))
        }
