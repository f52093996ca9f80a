"""Finds the header of a sheet among its titles, notes, groups of columns and units."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from onceward_plugins.loaders.tables import joined_header

_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d.*)?"
_NUMBER = r"[-+\u2212(]?[$£€¥]? ?-?[.,]?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)? ?[$£€¥%)]?"
_VALUE = re.compile(f"(?P<date>{_DATE})|(?P<number>{_NUMBER})")
_YEAR = re.compile(r"(19|20)\d\d")
_MISSING = re.compile(r"n/?a|nan|null|none|tb[acd]|unknown|#.*|=.*|[-?\u2013\u2014]*", re.I)
_BRACKETED = re.compile(r"[(\[](.*)[)\]]")
_NO_UNIT = re.compile(r"units?:?|-?", re.IGNORECASE)
_MAX_HEADER_ROWS = 4


class Row(NamedTuple):
    """A row that is not empty."""

    number: int
    """In the file, so that a gap shows where empty rows were."""
    cells: list[str]
    line: int
    """Where a person finds it. In CSV, a row can take several lines."""


class Header(NamedTuple):
    names: list[str]
    start: int
    """The rows before this are captions."""
    end: int
    """The data begins here."""


def find_header(rows: Sequence[Row]) -> Header:
    """Given the first rows of a sheet, at least one."""
    at = _names_row(rows)
    if _is_data(rows[at:]):
        return Header([], at, at)
    start, end, names = at, at + 1, rows[at].cells
    while start and _names_groups(rows[start - 1], rows[start]):
        start -= 1
        names = joined_header([_filled_rightwards(rows[start].cells, len(names)), names])
    if units := _units(rows[end:]):
        pairs = zip_longest(names, units, fillvalue="")
        names, end = [f"{name} ({unit})" if unit else name for name, unit in pairs], end + 1
    return Header(names, start, end)


def heads_values(rows: Sequence[Row]) -> bool:
    """Whether the first row is all words, and has one over each column of numbers or dates."""
    first, below = rows[0].cells, rows[2:] if _units(rows[1:]) else rows[1:]
    if len(set(first) - {""}) < 2 or any(map(_is_value, first)) or not below:
        return False
    kinds = _column_kinds(below)
    if len(below) > 1 and not any(_cell(below[0], at) for at in kinds):
        below = below[1:]  # The title of a section, or the row in which pandas names its index.
    named = all(not _MISSING.fullmatch(_cell(rows[0], at)) for at in kinds if at)
    return named and any(_kind(_cell(below[0], at)) == kind for at, kind in kinds.items())


def _is_data(rows: Sequence[Row]) -> bool:
    """Whether the first row is like those below. Figures may name columns, but not the first."""
    kinds = _column_kinds(rows[1:])
    is_alike = all(_kind(_cell(rows[0], at)) == kind for at, kind in kinds.items())
    return 0 in kinds and _is_value(rows[0].cells[0]) and is_alike


def _names_row(rows: Sequence[Row]) -> int:
    widths = Counter(_width(row) for row in rows[len(rows) // 2 :])
    usual = max(widths, key=lambda width: (widths[width], width))
    wide = [at for at in range(len(rows)) if _may_be_names(rows, at, max(usual, 2))]
    if not wide:  # It has one column, or its rows are longer than its header.
        return next((at for at, row in enumerate(rows) if len(set(row.cells) - {""}) > 1), 0)
    first = wide[0]
    if heads_values(rows[first:]):
        return first
    # Notes such as `Exported,2024-05-01` can be as wide as the table below them.
    has_value = any(map(_is_value, rows[first].cells))
    for at in wide[1:]:
        set_apart = rows[at].number > rows[at - 1].number + 1
        if (has_value or set_apart) and heads_values(rows[at:]):
            return at
    return first


def _may_be_names(rows: Sequence[Row], at: int, width: int) -> bool:
    cells = [cell for cell in rows[at].cells if cell]
    is_note = cells[0].endswith(":") or (cells[0].startswith("# ") and _width(rows[at]) != width)
    if is_note or len(set(cells)) < 2 or _width(rows[at]) < width or 2 * len(cells) < width:
        return False
    for below in range(at + 1, min(at + _MAX_HEADER_ROWS, len(rows))):
        if not _names_groups(rows[below - 1], rows[below]):
            break
        if heads_values(rows[below:]):
            return False
        if any(map(_is_value, rows[below].cells)):
            break
    return True


def _names_groups(row: Row, below: Row) -> bool:
    """Whether its cells each stand over several columns, as `2024` does over `Q1` and `Q2`."""
    if below.number != row.number + 1 or any(cell.endswith(":") for cell in row.cells):
        return False
    filled = [cell for cell in row.cells if cell]
    is_title = len(set(filled)) == 1 and bool(row.cells[0] or not below.cells[0])
    repeats = any(left and left == right for left, right in pairwise(row.cells))
    has_gaps = "" in row.cells[1 : _width(row)] or (not row.cells[0] and bool(below.cells[0]))
    return not is_title and (repeats or has_gaps)


def _filled_rightwards(cells: Sequence[str], width: int) -> list[str]:
    """CSV has the text of a merged cell in its first place only."""
    if any(left and left == right for left, right in pairwise(cells)):
        return list(cells)
    filled = [cells[0]]
    for cell in [*cells[1:], *[""] * (width - len(cells))]:
        filled.append(cell or filled[-1])
    return filled


def _units(rows: Sequence[Row]) -> list[str]:
    """The first row's cells, if they are units: words over numbers, and nothing over words."""
    if len(rows) < 2 or any(map(_kind, rows[0].cells)):
        return []
    kinds, units = _column_kinds(rows[1:]), []
    for at, cell in enumerate(rows[0].cells):
        if bracketed := _BRACKETED.fullmatch(cell):
            units.append(bracketed[1].strip("-"))
        elif _NO_UNIT.fullmatch(cell):
            units.append("")
        elif at in kinds and not _MISSING.fullmatch(cell):
            units.append(cell)
        else:
            return []
    # A row that has only its first cell is the title of a section.
    return units if any(units[1:]) and kinds else []


def _column_kinds(rows: Sequence[Row]) -> dict[int, str]:
    """`number` or `date`, for each column that mostly holds one of them."""
    kinds = {}
    for at, column in enumerate(zip_longest(*(row.cells for row in rows), fillvalue="")):
        counts = Counter(_kind(cell) for cell in column if not _MISSING.fullmatch(cell))
        if counts and (kind := max(counts, key=lambda kind: (counts[kind], kind))):
            kinds[at] = kind
    return kinds


def _kind(cell: str) -> str:
    return (value.lastgroup or "") if (value := _VALUE.fullmatch(cell)) else ""


def _is_value(cell: str) -> bool:
    return bool(_kind(cell)) and not _YEAR.fullmatch(cell)


def _cell(row: Row, at: int) -> str:
    return row.cells[at] if at < len(row.cells) else ""


def _width(row: Row) -> int:
    return max(at for at, cell in enumerate(row.cells, 1) if cell)
