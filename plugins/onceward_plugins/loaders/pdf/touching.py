"""Cells of a table without a grid that stand as close together as the words of one cell do."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from onceward_plugins.loaders.pdf.columns import MAX_COLUMNS, rows_of
from onceward_plugins.loaders.pdf.geometry import Span
from onceward_plugins.loaders.pdf.merged import is_figure

_NEAR_ROWS = 3


def parted_cells(spans: Sequence[Span]) -> dict[Span, list[Span]]:
    """The cells of each span between whose parts, as the rows around it show, columns meet."""
    rows = rows_of(spans)
    word_by_word = not any(" " in part.text for span in spans for part in span.parts or [span])
    cells: dict[Span, list[Span]] = {}
    for at, row in enumerate(rows):
        near = [*rows[max(at - _NEAR_ROWS, 0) : at], *rows[at + 1 : at + 1 + _NEAR_ROWS]]
        near = [each for each in near if 1 < len(each) <= MAX_COLUMNS]
        for span in row:
            if 0 < len(span.parts) <= MAX_COLUMNS and _is_over_columns(span, near, word_by_word):
                cells[span] = _parted(span, [other for each in near for other in each])
    return cells


def _is_over_columns(span: Span, rows: Sequence[Sequence[Span]], word_by_word: bool) -> bool:
    """Justified prose has wide gaps too. If each word is drawn alone, only figures tell a table."""
    several = [row for row in rows if sum(map(span.is_above_or_below, row)) > 1]
    if word_by_word:
        return any(2 * sum(map(is_figure, row)) >= len(row) for row in several)
    return len(several) > 1 or any(is_figure(cell) for row in several for cell in row)


def _parted(span: Span, others: Sequence[Span]) -> list[Span]:
    parts = [part for other in others for part in other.parts or [other]]
    cells = [[span.parts[0]]]
    for before, after in pairwise(span.parts):
        if any(each.left < before.right and after.left < each.right for each in parts):
            cells[-1].append(after)
        else:
            cells.append([after])
    if len(cells) == 1:
        return [span]
    return [replace(reduce(Span.joined, cell), order=span.order) for cell in cells]
