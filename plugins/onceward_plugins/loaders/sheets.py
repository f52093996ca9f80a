"""Rows of cells, from CSV or Excel, as documents."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, zip_longest
from typing import Any

from onceward._internal.loading import rejection
from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward.documents import MAX_DOCUMENT_BYTES
from onceward_plugins.loaders.headers import Row, find_header, heads_values
from onceward_plugins.loaders.records import from_record, unread_fields

_TOP_ROWS = 60
_ROWS_TO_TELL_A_TABLE = 6


def read_sheet(
    rows: Iterable[Row], place: str, heading: str = ""
) -> Iterator[str | Document | Rejection]:
    """With an id and a `text` column, a document for each row. Otherwise, paragraphs."""
    rows = (row for row in rows if any(row.cells))
    if not (top := list(islice(rows, _TOP_ROWS))):
        return
    for at, row in enumerate(top):
        if "text" in (names := {cell.lower() for cell in row.cells}) and names & {"_id", "id"}:
            yield from _records(row.cells, chain(top[at + 1 :], rows), place)
            return
    if heading:
        yield f"# {heading}"
    yield from _paragraphs(top, rows)


def in_parts(items: Iterable[str | Document | Rejection]) -> Iterator[Document | Rejection]:
    """Joins the paragraphs into one document, or into as few as can hold them."""
    paragraphs: list[str] = []
    size = 0
    for item in items:
        if not isinstance(item, str):
            yield item
            continue
        length = len(item.encode()) + 2
        if paragraphs and size + length > MAX_DOCUMENT_BYTES:
            yield Document(text="\n\n".join(paragraphs))
            paragraphs, size = [], 0
        paragraphs.append(item)
        size += length
    if paragraphs:
        yield Document(text="\n\n".join(paragraphs))


def _records(header: list[str], rows: Iterable[Row], place: str) -> Iterator[Document | Rejection]:
    filled: set[int] = set()
    for _, cells, line in rows:
        filled.update(at for at, cell in enumerate(cells) if cell)
        try:
            if any(cells[len(header) :]):
                raise ValueError("It has more cells than the header. Quote the text")
            record: dict[str, Any] = {
                name.lower(): cell for name, cell in zip_longest(header, cells, fillvalue="")
            }
            users = record.pop("audience", "").replace(";", ",").split(",")
            audience = [user.strip() for user in users if user.strip()] or None
            yield from_record(record | {"audience": audience})
        except ValueError as error:
            yield rejection(f"{place} {line}", error)
    yield from unread_fields(
        name or f"column {at + 1}" for at, name in enumerate(header) if at in filled
    )


def _paragraphs(top: Sequence[Row], rest: Iterable[Row]) -> Iterator[str]:
    """Each row names its columns, so that it can be understood in any passage."""
    names, start, end = find_header(top)
    lowered = {name.lower() for name in names}
    if "audience" in lowered and lowered & {"_id", "id", "text"}:
        raise ValueError("Its `audience` would be ignored. Give it both `id` and `text` columns")
    yield from map(_caption, top[:start])
    if end == len(top):
        yield "; ".join(filter(None, names))
    unused = _figures_among(names) if end < len(top) else {}
    # Rows that follow one another without a gap have the same difference of the two numbers.
    blocks = groupby(enumerate(chain(top[end:], rest)), lambda pair: pair[1].number - pair[0])
    for count, (_, pairs) in enumerate(blocks):
        block = (row for _, row in pairs)
        first = list(islice(block, _ROWS_TO_TELL_A_TABLE))
        if count and len(first) > 1:
            other = find_header(first)
            if heads_values(first[other.end - 1 :]):  # Another table begins below the gap.
                yield from [*unused.values(), *map(_caption, first[: other.start])]
                names, first, unused = other.names, first[other.end :], _figures_among(other.names)
        for row in chain(first, block):
            cells = zip_longest(names, row.cells, fillvalue="")
            yield "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)
            if unused:
                unused = {at: name for at, name in unused.items() if not any(row.cells[at:][:1])}
    yield from unused.values()


def _figures_among(names: Sequence[str]) -> dict[int, str]:
    """A sheet may have no header. Then these are data, and must not go with an empty column."""
    return {at: name for at, name in enumerate(names) if any(map(str.isdigit, name))}


def _caption(row: Row) -> str:
    return " ".join(text for text, _ in groupby(filter(None, row.cells)))
