"""JSON Lines and CSV. Records are read one at a time, so a file of them may be of any size."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import Any, BinaryIO

from onceward.api.knowledge.v1.document_pb2 import Audience, Document, Rejection
from onceward.documents import MAX_DOCUMENT_BYTES
from onceward.limits import MIB
from onceward.loading import rejection
from onceward.secrets import redact

_TOO_LARGE = f"is over {MAX_DOCUMENT_BYTES // MIB} MiB. Split it"


def load_json_lines(file: BinaryIO) -> Iterator[Document | Rejection]:
    for number, line in enumerate(_lines(file), 1):
        if line.strip():
            try:
                yield _document(json.loads(line, parse_int=str))
            except json.JSONDecodeError as error:
                reason = f"It is not JSON: {error.msg} at column {error.colno}."
                yield Rejection(source=f"line {number}", reason=reason)
            except (ValueError, RecursionError) as error:
                yield rejection(f"line {number}", error)


def load_csv(file: BinaryIO) -> Iterator[Document | Rejection]:
    """With an id and a `text` column, each row is a document. Any other table is one document."""
    rows = _rows(_lines(file))
    _, header = next(rows, (0, []))
    names = {name.lower() for name in header}
    if "text" not in names or not names & {"_id", "id"}:
        yield _table(header, (row for _, row in rows))
        return
    for number, row in rows:
        try:
            if any(row[len(header) :]):
                raise ValueError("It has more cells than the header. Quote the text")
            record: dict[str, Any] = {
                name.lower(): cell for name, cell in zip_longest(header, row, fillvalue="")
            }
            users = record.pop("audience", "").replace(";", ",").split(",")
            yield _document(record | {"audience": [u.strip() for u in users if u.strip()] or None})
        except ValueError as error:
            yield rejection(f"line {number}", error)


def _lines(file: BinaryIO) -> Iterator[str]:
    text = io.TextIOWrapper(file, "utf-8-sig")
    try:
        while line := text.readline(MAX_DOCUMENT_BYTES + 1):
            if len(line) > MAX_DOCUMENT_BYTES:
                raise ValueError(f"A line {_TOO_LARGE}")
            yield line
    finally:
        text.detach()  # The file is its opener's to close.


def _rows(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line."""
    top = []
    for line in lines:
        top.append(line)
        if line.strip(",;\t \n"):
            break
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    delimiter = max(",;\t|", key="".join(top).count)
    reader = csv.reader(chain(top, lines), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _table(header: list[str], rows: Iterable[list[str]]) -> Document:
    """Each row names its columns, so that it can be understood in any passage."""
    paragraphs, size = [], 0
    for row in rows:
        cells = zip_longest(header, row, fillvalue="")
        paragraphs.append("; ".join(f"{n}: {cell}" if n else cell for n, cell in cells if cell))
        if (size := size + len(paragraphs[-1])) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"Its text {_TOO_LARGE}")
    return Document(text="\n\n".join(paragraphs) or "; ".join(header))


def _document(record: Any) -> Document:
    if not isinstance(record, Mapping):
        raise ValueError("It is not an object")
    fields = {name.strip().lower(): value for name, value in record.items()}
    name = fields.get("_id", fields.get("id"))
    title, text, users = fields.get("title") or "", fields.get("text"), fields.get("audience")
    if not (isinstance(name, str) and name):
        raise ValueError("It has no `_id`")
    if not (isinstance(text, str) and isinstance(title, str)):
        raise ValueError("It needs a `text`, which like any `title` must be a string")
    if not (users is None or (isinstance(users, list) and all(isinstance(u, str) for u in users))):
        raise ValueError("Its `audience` must be a list of users")
    audience = None if users is None else Audience(users=users)
    return Document(id=name, title=redact(title), text=redact(text), audience=audience)
