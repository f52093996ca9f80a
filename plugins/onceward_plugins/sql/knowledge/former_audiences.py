"""Records the audiences of restricted files and documents as they are removed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from onceward.stores.documents import DocumentTraces, FileTraces
from onceward_plugins.sql.backends.database import put
from onceward_plugins.sql.tables.documents import (
    among,
    documents,
    files,
    former_audiences,
    key_of,
    members,
    name_in,
    passages,
)


def remember_documents(connection: sa.Connection, base: int, ids: Sequence[str]) -> None:
    restricted = connection.execute(
        sa.select(documents.c.id, documents.c.users, members.c.file, members.c.own_audience)
        .outerjoin_from(documents, members, members.c.key == documents.c.key)
        .where(among(documents.c.key, base, ids), documents.c.users.is_not(None))
    ).all()
    if not restricted:
        return
    query = sa.select(*passages.c["document", "number", "text"]).where(
        among(passages.c.document, base, [row.id for row in restricted])
    )
    texts = defaultdict(list)
    for key, _, text in sorted(connection.execute(query)):
        texts[name_in(key)].append(text)
    audiences: dict[str, str] = {}
    for name, users, file, own in restricted:
        traces = DocumentTraces.of(name_in(file or ""), name, "".join(texts[name]))
        is_own = own or file is None
        audiences |= dict.fromkeys([traces.id, traces.text] if is_own else [traces.in_file], users)
    _remember(connection, base, audiences)


def remember_files(connection: sa.Connection, base: int, names: Sequence[str]) -> None:
    query = sa.select(*files.c["name", "path", "folder", "users"]).where(
        among(files.c.key, base, names), files.c.users.is_not(None)
    )
    audiences = {
        trace: users
        for name, path, folder, users in connection.execute(query)
        for trace in FileTraces.of(name, path or "", folder or "")
        if trace
    }
    _remember(connection, base, audiences)


def forget(connection: sa.Connection, base: int, traces: Iterable[str]) -> None:
    connection.execute(former_audiences.delete().where(among(former_audiences.c.key, base, traces)))


def _remember(connection: sa.Connection, base: int, audiences: Mapping[str, str]) -> None:
    if audiences:
        rows = [{"key": key_of(base, trace), "users": users} for trace, users in audiences.items()]
        put(connection, former_audiences, *rows)
