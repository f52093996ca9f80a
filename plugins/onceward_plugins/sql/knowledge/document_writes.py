"""The transactions that change a knowledge base."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from onceward.stores.documents import FileChanges, Prepared, Users
from onceward_plugins.sql.backends.database import put
from onceward_plugins.sql.knowledge.former_audiences import (
    forget,
    remember_documents,
    remember_files,
)
from onceward_plugins.sql.tables.documents import (
    among,
    bases,
    documents,
    files,
    former_audiences,
    in_base,
    key_of,
    members,
    passages,
    present,
    read_users,
    stored_users,
)

_ONE_DOCUMENT = documents.update().where(documents.c.key == sa.bindparam("with_key"), present)
_REMOVED = {
    "passages": 0,
    "size_bytes": 0,
    "title": "",
    "revision": "",
    "users": None,
    "terms": b"",
    "vectors": None,
}


def write(
    connection: sa.Connection,
    base: int,
    new: Sequence[Prepared],
    audiences: Mapping[str, Users],
    changes: FileChanges | None,
) -> bool:
    ids = {document.id for document in new}
    shared = {name: users for name, users in audiences.items() if name not in ids}
    # One more, so that a change to files alone also raises the sequence.
    count = sum(len(each.passages) for each in new) + len(shared) + 1
    number = _reserve(connection, base, count, changes.sequence if changes else None)
    if number is None:
        return False
    _amend(connection, base, number, {i: {"users": stored_users(u)} for i, u in shared.items()})
    if new:
        _replace(connection, base, number + len(shared), new, audiences)
    if changes:
        _change_files(connection, base, changes)
    return True


def remove(connection: sa.Connection, base: int, ids: Sequence[str]) -> list[str]:
    if (number := _reserve(connection, base, len(ids))) is None:
        return []
    named = (among(documents.c.key, base, ids), present)
    found = sorted(connection.scalars(sa.select(documents.c.id).where(*named)))
    remember_documents(connection, base, found)
    _delete_passages(connection, base, found)
    connection.execute(members.delete().where(among(members.c.key, base, found)))
    _amend(connection, base, number, dict.fromkeys(found, _REMOVED))
    return found


def remove_base(connection: sa.Connection, base: int) -> None:
    connection.execute(bases.delete().filter_by(id=base))  # First, to wait for any writer.
    connection.execute(documents.delete().filter_by(base=base))
    connection.execute(passages.delete().filter_by(base=base))
    for table in files, members, former_audiences:
        connection.execute(table.delete().where(in_base(table.c.key, base)))


def _reserve(
    connection: sa.Connection, base: int, count: int, expected: int | None = None
) -> int | None:
    """The first of so many new numbers. The row's lock makes writers commit in their order."""
    raised = bases.update().filter_by(id=base).values(sequence=bases.c.sequence + count)
    if expected is not None:
        raised = raised.filter_by(sequence=expected)
    last = connection.scalar(raised.returning(bases.c.sequence))
    return None if last is None else int(last) - count + 1


def _change_files(connection: sa.Connection, base: int, changes: FileChanges) -> None:
    if changes.used_traces:
        forget(connection, base, changes.used_traces)
    if changes.removed_files:
        remember_files(connection, base, changes.removed_files)
        connection.execute(files.delete().where(among(files.c.key, base, changes.removed_files)))
    if changes.removed_documents:
        remove(connection, base, changes.removed_documents)
    if changes.files:
        rows = [
            {
                "key": key_of(base, name),
                "name": name,
                "short_key": key_of(base, name.rpartition("/")[2]),
                "path": path,
                "users": stored_users(users),
                "folder": folder,
            }
            for name, path, users, folder in changes.files
        ]
        put(connection, files, *rows)
    if changes.memberships:
        joined = [
            {"key": key_of(base, name), "file": key_of(base, file), "own_audience": own}
            for name, (file, own) in changes.memberships.items()
        ]
        put(connection, members, *joined)


def _replace(
    connection: sa.Connection,
    base: int,
    number: int,
    new: Sequence[Prepared],
    audiences: Mapping[str, Users],
) -> None:
    named = among(documents.c.key, base, [document.id for document in new])
    old = documents.delete().where(named).returning(documents.c.id, documents.c.users)
    kept = {name: read_users(users) for name, users in connection.execute(old)}
    _delete_passages(connection, base, list(kept))

    now = time.time()
    document_rows, passage_rows = [], []
    for document in new:
        key = key_of(base, document.id)
        document_rows.append(
            {
                "key": key,
                "base": base,
                "id": document.id,
                "sequence": number,
                "first_number": number,
                "passages": len(document.passages),
                "size_bytes": sum(len(text.encode()) for text in document.passages),
                "title": document.title,
                "revision": document.revision,
                "users": stored_users(audiences.get(document.id, kept.get(document.id))),
                "embedded": document.vectors is not None,
                "updated_at": now,
                "terms": document.terms,
                "vectors": document.vectors,
            }
        )
        for position, text in enumerate(document.passages):
            place = {"base": base, "number": number, "document": key}
            passage_rows.append(place | {"text": text, "header": document.headers.get(position)})
            number += 1
    connection.execute(documents.insert(), document_rows)
    connection.execute(passages.insert(), passage_rows)


def _amend(
    connection: sa.Connection, base: int, number: int, changes: Mapping[str, Mapping[str, Any]]
) -> None:
    rows = [
        {"with_key": key_of(base, name), "sequence": sequence, "updated_at": time.time(), **new}
        for sequence, (name, new) in enumerate(changes.items(), number)
    ]
    if rows:
        connection.execute(_ONE_DOCUMENT, rows)


def _delete_passages(connection: sa.Connection, base: int, ids: Sequence[str]) -> None:
    if ids:
        connection.execute(passages.delete().where(among(passages.c.document, base, ids)))
