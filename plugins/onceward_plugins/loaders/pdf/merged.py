"""Merged cells of a table without a grid, which show only in where their text stands."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from onceward_plugins.loaders.pdf.geometry import Span

Rows = list[list[Span]]
# In points.
_ALIGNED = 2
_MAX_HEADER_ROWS = 5
_YEAR = re.compile(r"(19|20)\d\d")


def with_one_header(rows: Rows) -> Rows:
    """Joins the rows of headings over groups of columns to the names below: `Sales 2024 Q1`."""
    if (at := _names_row(rows)) > 1 and len(lower := _joined(rows[at - 1 :])) <= len(rows) - at:
        for top in reversed(rows[: at - 1]):
            lower = _joined([top, *lower], is_upper=True)
        return lower
    return _joined(rows)


def without_headings(rows: Rows) -> tuple[Rows, list[Span]]:
    """The rows from that of the columns' names on, and the headings that stand over the names."""
    at = _names_row(rows)
    names, above = rows[at], [cell for row in rows[:at] for cell in row]
    corner = [cell for cell in above if cell.right < names[0].left]
    header = [replace(each, top=names[0].top, bottom=names[0].bottom) for each in corner]
    return [[*header, *names], *rows[at + 1 :]], [cell for cell in above if cell not in corner]


def header_depth(rows: Sequence[Sequence[Span]]) -> int:
    """The number of rows above the first figure, if a header can have so many. Otherwise 0."""
    top = enumerate(rows[: _MAX_HEADER_ROWS + 1])
    return next((at for at, row in top if any(map(is_figure, row))), 0)


def _names_row(rows: Rows) -> int:
    """The fullest row of the header. Rows of values have a label each, and a header has one."""
    if not (depth := header_depth(rows)):
        return 0
    at = max(range(depth), key=lambda at: len(rows[at]))
    labels = sum(row[0].left < rows[depth][0].right for row in rows[: at + 1])
    return at if labels < 2 else 0


def _joined(rows: Rows, is_upper: bool = False) -> Rows:
    """Joins the first row to the next. An upper row is over names that have headings already."""
    # A heading that is as tall as both rows stands halfway between them.
    depth = 3 if len(rows) > 3 and _stands_between(*rows[:3]) else 2
    top, names, body = rows[0], rows[depth - 1], rows[depth:]
    if len(names) < 2 or (not is_upper and any(map(is_figure, names))):
        return rows
    groups = [each for each in top if names[0].left < each.right and each.left < names[-1].right]
    alone = [each for row in rows[: depth - 1] for each in row if each not in groups]
    has_figures = any(is_figure(cell) for row in body[:2] for cell in row)
    unnamed = max(map(len, body), default=0) - len(names) - len(alone)
    if not (has_figures and 0 < len(groups) < len(names) and unnamed < 2):
        return rows
    # Plain names that are centred over values set left stand over gaps too, but for the last.
    is_shifted = unnamed < 0 and top[-1] in alone
    over = _repeated(groups, names) or ({} if is_shifted or is_upper else _centred(groups, names))
    if not over:
        return rows
    header = [replace(each, text=f"{over.get(each, '')} {each.text}".strip()) for each in names]
    header += [replace(each, top=names[0].top, bottom=names[0].bottom) for each in alone]
    return [sorted(header, key=lambda cell: cell.left), *body]


def is_figure(cell: Span) -> bool:
    """A year is not one, since it often names a column."""
    digits = sum(map(str.isdigit, cell.text))
    return digits > sum(map(str.isalpha, cell.text)) and not _YEAR.fullmatch(cell.text)


def _stands_between(upper: Sequence[Span], row: Sequence[Span], lower: Sequence[Span]) -> bool:
    is_close = upper[0].bottom - lower[0].top < 3 * row[0].height
    return is_close and not any(a.is_above_or_below(b) for a in row for b in [*upper, *lower])


def _repeated(groups: Sequence[Span], names: Sequence[Span]) -> dict[Span, str]:
    """The same names come under each heading, however the headings are aligned."""
    counts = Counter(name.text for name in names)
    grouped = [name for name in names if counts[name.text] == len(groups) > 1]
    size = len(grouped) // len(groups)
    texts = [name.text for name in grouped]
    # With one name each, it is as likely a row that says `Yes` in every column.
    if size < 2 or texts != texts[:size] * len(groups):
        return {}
    return {name: groups[at // size].text for at, name in enumerate(grouped)}


def _centred(groups: Sequence[Span], names: Sequence[Span]) -> dict[Span, str]:
    """Each heading stands over the gap between two names. It may reach further, unseen."""
    over = {}
    for group in groups:
        for one, two in pairwise(names):
            first, last = _middle(one), _middle(two)
            is_aligned = min(abs(group.left - one.left), abs(group.right - two.right)) < _ALIGNED
            if abs(_middle(group) - (first + last) / 2) < (last - first) / 4 and not is_aligned:
                over[one] = over[two] = group.text
    return over if len(over) == 2 * len(groups) else {}


def _middle(cell: Span) -> float:
    return (cell.left + cell.right) / 2


def with_tall_cells_repeated(rows: Rows) -> Rows:
    """A cell that is centred beside several rows is drawn with the first of them."""
    rows = [list(row) for row in rows]
    levels = [_level(max(row, key=lambda cell: cell.order)) for row in rows]
    drawn = sorted(((c, at) for at, row in enumerate(rows) for c in row), key=lambda p: -p[0].order)
    tall: set[Span] = set()
    first = len(rows)  # The row of the cell that is drawn next.
    for cell, at in drawn:
        if 0 < first < at and (covered := _covered(cell, first, rows, levels)):
            tall.add(cell)
            for row in covered:
                row += [cell] * (cell not in row)
        else:
            first = at
    kept = (row for row in rows if not tall.issuperset(row))
    return [sorted(row, key=lambda cell: cell.left) for row in kept]


def _covered(cell: Span, first: int, rows: Rows, levels: Sequence[float]) -> Rows:
    """The rows from `first` to as far below the cell, if they have nothing else in its column."""
    end = 2 * _level(cell) - levels[first]
    for at in range(first, len(rows)):
        if any(other is not cell and other.is_above_or_below(cell) for other in rows[at]):
            break
        if abs(levels[at] - end) < cell.height / 2:
            return rows[first : at + 1]
    return []


def _level(cell: Span) -> float:
    return (cell.top + cell.bottom) / 2
