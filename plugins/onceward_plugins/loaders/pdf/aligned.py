"""Tables that have no grid, and show their columns only by how their text lines up."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby, pairwise
from statistics import median

from onceward_plugins.loaders.pdf.columns import (
    MAX_COLUMNS,
    Column,
    find_columns,
    place_cells,
    rows_of,
    under_centred_names,
    without_gaps,
)
from onceward_plugins.loaders.pdf.geometry import Span, Table
from onceward_plugins.loaders.pdf.merged import (
    Rows,
    is_figure,
    with_one_header,
    with_tall_cells_repeated,
    without_headings,
)

_MAX_CELL_LINES = 8
# In heights of a line: the space between a cell's lines, and between a table's rows.
_LINE_GAP, _ROW_GAP = 0.65, 3
_PROSE_WORDS = 5
_LIST_MARK = re.compile(r"\W|\(?\w{1,3}[.)]|\[\w+\]|\d+(\.\d+)+\.?")
_BETWEEN_NAMES = (
    "A table without lines has an empty column, and values that stand between two names. "
    "They were put under the left one. Check them, or save the table with lines."
)
_LOOSE_HEADINGS = (
    "A table without lines has headings whose columns cannot be told. "
    "They were put before the table. Check them, or save the table with lines."
)


def aligned_tables(spans: Sequence[Span]) -> Iterator[Table]:
    cells = _cells(spans)
    for run in _runs(rows_of(list(cells))):
        for rows in _tables_in(run):
            headed, loose = _headed(rows)
            unmerged = with_tall_cells_repeated(headed)
            columns = without_gaps(find_columns(unmerged))
            is_doubtful = any(column.is_doubtful for column in columns)
            yield Table(
                place_cells(unmerged, columns),
                [(column.left, column.right) for column in columns],
                [span for row in rows for cell in row if cell not in loose for span in cells[cell]],
                (_BETWEEN_NAMES,) * is_doubtful + (_LOOSE_HEADINGS,) * bool(loose),
            )


def _headed(rows: Rows) -> tuple[Rows, list[Span]]:
    """With headings joined to their names, and apart from those that would only add columns."""
    if under_centred_names(rows):  # They stand over the gaps between values, as headings do.
        return rows, []
    bare, headings = without_headings(rows := with_one_header(rows))
    if headings and len(find_columns(bare)) < len(find_columns(rows)):
        return bare, headings
    return rows, []


def _tables_in(run: list[list[Span]]) -> Iterator[list[list[Span]]]:
    """Rows that do not line up as one table may be several, with a line of text between them."""
    columns, left = find_columns(run), min(row[0].left for row in run)
    groups = groupby(run, lambda row: len(row) == 1 and row[0].left < left + 1)
    parts = [list(rows) for is_text, rows in groups if not is_text]
    long_parts = [part for part in parts if 2 < len(part) < len(run)]
    # In one table with sections, the part that has the header has every column.
    differ = len(long_parts) > 1 and all(len(find_columns(part)) < len(columns) for part in parts)
    if not differ and (_is_table(run, columns) or _is_table_below_headings(run)):
        yield run
    else:
        for part in long_parts:
            yield from _tables_in(part)


def _is_table_below_headings(run: Rows) -> bool:
    bare, headings = without_headings(run)
    return bool(headings) and _is_table(bare, find_columns(bare))


def _cells(spans: Sequence[Span]) -> dict[Span, list[Span]]:
    """Each cell with its lines. A cell's lines are drawn in turn, and then the cell beside it."""
    stacks: list[list[Span]] = []
    for span in spans:
        if stacks and _continues(stacks[-1][-1], span):
            stacks[-1].append(span)
        else:
            stacks.append([span])
    whole = [reduce(Span.joined, stack[: _MAX_CELL_LINES + 1]) for stack in stacks]
    cells = {}
    for at, stack in enumerate(stacks):
        near = range(max(at - 2, 0), min(at + 3, len(stacks)))
        beside = [other for other in near if other != at and whole[at].is_level_with(whole[other])]
        if (
            1 < len(stack) <= _MAX_CELL_LINES
            and any(len(stacks[other]) < len(stack) for other in beside)
            and not any(whole[at].is_above_or_below(whole[other]) for other in beside)
        ):
            cells[whole[at]] = stack
        else:
            cells.update({span: [span] for span in stack})
    return cells


def _continues(upper: Span, lower: Span) -> bool:
    is_next_line = -0.3 < (upper.bottom - lower.top) / upper.height < _LINE_GAP
    has_digits = sum(map(str.isdigit, lower.text)) > len(lower.text) / 3
    is_alike = abs(upper.height - lower.height) < 0.5
    return is_next_line and is_alike and upper.is_above_or_below(lower) and not has_digits


def _runs(rows: Sequence[list[Span]]) -> Iterator[list[list[Span]]]:
    """Consecutive rows that have several cells. One among them may have a single cell."""
    run: list[list[Span]] = []
    for row, below in pairwise([*rows, [], []]):
        if run and not (row and _belongs(row, run, below)):
            while len(run[-1]) == 1 and not _is_indented(run[-1][0], run):
                run.pop()
            while _is_note(run):
                del run[0]
            if len(run) > 1:
                yield run
            run = []
        if run or len(row) > 1:
            run.append(row)


def _is_note(run: Sequence[Sequence[Span]]) -> bool:
    """Whether the first row is one like `Date: 1 May`, above a wider table."""
    return len(run[0]) == 2 < max(map(len, run)) and run[0][0].text.endswith(":")


def _belongs(row: Sequence[Span], run: Sequence[Sequence[Span]], below: Sequence[Span]) -> bool:
    gap = min(cell.bottom for cell in run[-1]) - max(cell.top for cell in row)
    if gap > _ROW_GAP * min(cell.height for cell in row):
        return False
    if _is_list_item(row) and not any(map(_is_list_item, run[-2:])) and len(run[-1]) > 2:
        return _is_indented(row[1], run)
    if len(row) > 1:
        return True
    crossed = sum(row[0].is_above_or_below(cell) for cell in max(run, key=len))
    is_title = len(row[0].text.split()) <= _PROSE_WORDS and not row[0].text.endswith((":", "."))
    heads_section = is_title and len(below) == max(map(len, run)) and any(map(is_figure, below))
    return (crossed < 2 or heads_section) and any(len(above) > 1 for above in run[-3:])


def _is_list_item(row: Sequence[Span]) -> bool:
    return len(row) == 2 and bool(_LIST_MARK.fullmatch(row[0].text))


def _is_indented(cell: Span, run: Sequence[Sequence[Span]]) -> bool:
    """A lone cell under a later column is a row. Under the first, it is the text that follows."""
    return any(cell.is_above_or_below(other) for other in max(run, key=len)[1:])


def _is_table(rows: Sequence[Sequence[Span]], columns: Sequence[Column]) -> bool:
    """Columns of prose line up too, and so do the items of a list."""
    if not 1 < len(columns) <= MAX_COLUMNS:
        return False
    full = [row for row in rows if len(row) > 1]
    if len(full) < 2 or (len(columns) == 2 and all(_LIST_MARK.fullmatch(r[0].text) for r in full)):
        return False
    if len(columns) > 2 * median(map(len, full)) + 1:  # Its gaps do not line up.
        return False
    crossing = sum(any(sum(c.holds(cell) for c in columns) > 1 for cell in row) for row in full[1:])
    if 3 * crossing >= len(rows) or all(map(_is_stretched_prose, full)):
        return False
    orders = [[cell.order for cell in row] for row in full]
    if sum(max(upper) < min(lower) for upper, lower in pairwise(orders)) > (len(full) - 1) / 2:
        return True  # It was drawn row by row.
    lengths = (
        [len(cell.text.split()) for row in rows for cell in row if column.holds(cell)]
        for column in columns
    )
    return all(median(words) < _PROSE_WORDS for words in lengths)


def _is_stretched_prose(row: Sequence[Span]) -> bool:
    """Justified text can have wide gaps, but not wider than this beside so many words."""
    widest = max(right.left - left.right for left, right in pairwise(row))
    return widest < 2 * row[0].height and max(len(c.text.split()) for c in row) > _PROSE_WORDS + 2
