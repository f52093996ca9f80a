"""CSV and TSV. Rows are read one at a time, so a file may be of any size."""

import importlib.util
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice, tee
from textwrap import shorten
from types import ModuleType
from typing import BinaryIO

from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward.documents import MAX_DOCUMENT_BYTES
from onceward_plugins.loaders.headers import Row
from onceward_plugins.loaders.plain import encoding_of_file, numbered, read_lines, warn_if_guessed
from onceward_plugins.loaders.sheets import in_parts, read_sheet

_TOP_LINES = 60
_DECIMAL = re.compile(r"\W*\d[\d. ]*,\d+\W*")
_FENCE = re.compile(r"```\w*\s*")
_QUOTED = re.compile(r'"([^"]|"")*+"')
_MAY_BE_ROWS = (
    "These lines were read as one row, since quotation marks join them, but each looks like a row. "
    'If a mark is part of the text, double it and quote its cell, as in "Pipe 12""".'
)


def load_csv(file: BinaryIO) -> Iterator[Document | Rejection]:
    encoding = encoding_of_file(file)
    doubtful: list[int] = []
    yield from in_parts(read_sheet(_rows(read_lines(file, encoding), doubtful), "line"))
    if doubtful:
        source = shorten(numbered("line", doubtful), 80, placeholder=" ...")
        yield Rejection(source=source, reason=_MAY_BE_ROWS, warning=True)
    yield from warn_if_guessed(encoding)


@cache
def _csv_module() -> ModuleType:
    """An instance of our own, since the size limit of `csv` is shared by the whole application."""
    spec = importlib.util.find_spec("_csv")
    assert spec
    assert spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(MAX_DOCUMENT_BYTES)
    return module


def _rows(lines: Iterator[str], doubtful: list[int]) -> Iterator[Row]:
    """Adds to `doubtful` the lines that two stray quotation marks may have made one row."""
    top = list(islice(lines, _TOP_LINES))
    delimiter = _delimiter(top)
    parse = partial(_csv_module().reader, delimiter=delimiter, skipinitialspace=True)
    # With an empty line after it, a mark that is left open on the last line shows as any other.
    lines, copy = tee(chain(top, lines, ["\n"]))
    reader, first_line, width = parse(lines), 1, 0
    for number, row in enumerate(reader, 1):
        own_lines = list(islice(copy, reader.line_num + 1 - first_line))
        if len(own_lines) > 1:  # A stray quotation mark would swallow the rows below it.
            try:
                next(parse(own_lines, strict=True))
            except _csv_module().Error:
                raise ValueError(f"A quotation mark on line {first_line} is not closed") from None
            if _looks_like_rows(row, delimiter, {width, len(row)}):
                doubtful += range(first_line, reader.line_num + 1)
        elif row:
            width = len(row)
            if '"' in own_lines[0]:
                row = _with_own_quotes(row, own_lines[0].split(delimiter))
        cells = [cell.strip() for cell in row]
        # Excel's hint, and the fence of a table that was copied from a chat.
        if cells[:1] != ["sep="] and not _FENCE.fullmatch(own_lines[0]):
            yield Row(number, cells, first_line)
        first_line = reader.line_num + 1


def _with_own_quotes(row: list[str], written: list[str]) -> list[str]:
    """Many programs quote nothing, so the marks in `"Hi" she said` are part of its text."""
    if len(written) != len(row):
        return row
    pairs = zip(row, written, strict=True)
    return [cell if _QUOTED.fullmatch(text.strip()) else text for cell, text in pairs]


def _looks_like_rows(row: Sequence[str], delimiter: str, widths: set[int]) -> bool:
    """Whether each of its lines has the table's number of fields. A real cell's can, by chance."""
    bare = delimiter.join(cell if "\n" in cell else cell.replace(delimiter, "") for cell in row)
    first, *others = [line.split(delimiter) for line in bare.split("\n") if line.strip()] or [[]]
    if len(first) not in widths - {1} or {len(line) for line in others} != {len(first)}:
        return False
    # Below a row that begins with a number, a line that begins with words is no row.
    return not first[0].isdigit() or any(re.search(r"\d", line[0]) for line in others)


def _delimiter(top: Sequence[str]) -> str:
    """The mark that most lines have equally often, outside quotation marks."""
    bare = re.sub(r'"[^"]*"', "", "".join(top)).splitlines()
    # With one column, a file from a country of decimal commas has no semicolon to show that.
    name, *values = [line for line in bare if line.strip()] or [""]
    has_one_column = "," not in name and all(_DECIMAL.fullmatch(v) for v in values if "," in v)

    def agreement(mark: str) -> int:
        counts = Counter(line.count(mark) for line in bare if mark in line)
        return counts.total() + max(counts.values(), default=0)

    return max("\t;|" if has_one_column else "\t;,|", key=agreement)
