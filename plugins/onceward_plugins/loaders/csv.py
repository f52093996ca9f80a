"""CSV and TSV. Rows are read one at a time, so a file may be of any size."""

import importlib.util
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice, tee
from types import ModuleType
from typing import BinaryIO

from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward.documents import MAX_DOCUMENT_BYTES
from onceward_plugins.loaders.headers import Row
from onceward_plugins.loaders.plain import encoding_of_file, read_lines, warn_if_guessed
from onceward_plugins.loaders.sheets import in_parts, read_sheet

_TOP_LINES = 60
_DECIMAL = re.compile(r"\W*\d[\d. ]*,\d+\W*")
_FENCE = re.compile(r"```\w*\s*")


def load_csv(file: BinaryIO) -> Iterator[Document | Rejection]:
    encoding = encoding_of_file(file)
    yield from in_parts(read_sheet(_rows(read_lines(file, encoding)), "line"))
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


def _rows(lines: Iterator[str]) -> Iterator[Row]:
    top = list(islice(lines, _TOP_LINES))
    parse = partial(_csv_module().reader, delimiter=_delimiter(top), skipinitialspace=True)
    lines, copy = tee(chain(top, lines))
    reader, first_line = parse(lines), 1
    for number, row in enumerate(reader, 1):
        own_lines = list(islice(copy, reader.line_num + 1 - first_line))
        if len(own_lines) > 1:  # A stray quotation mark would swallow the rows below it.
            try:
                next(parse(own_lines, strict=True))
            except _csv_module().Error:
                raise ValueError(f"A quotation mark on line {first_line} is not closed") from None
        cells = [cell.strip() for cell in row]
        # Excel's hint, and the fence of a table that was copied from a chat.
        if cells[:1] != ["sep="] and not _FENCE.fullmatch(own_lines[0]):
            yield Row(number, cells, first_line)
        first_line = reader.line_num + 1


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
