"""The columns of a table without a grid, and the place of each cell in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from onceward_plugins.loaders.pdf.centred import centred_columns
from onceward_plugins.loaders.pdf.geometry import Span
from onceward_plugins.loaders.pdf.merged import header_depth, is_figure
from onceward_plugins.loaders.tables import Cell

MAX_COLUMNS = 60
# In points.
_FLUSH = 0.5
_ANY_SIDE = {-1, 0, 1}


@dataclass(eq=False)
class Column:
    left: float
    right: float
    cells: dict[int, Span] = field(default_factory=dict)
    """Those that are in no other column, by their row."""
    is_doubtful: bool = False
    """Its values may as well belong to the next name."""

    @property
    def rows(self) -> set[int]:
        return set(self.cells)

    def holds(self, span: Span) -> bool:
        return min(self.right, span.right) > max(self.left, span.left)

    def joined(self, other: "Column") -> "Column":
        left, right = min(self.left, other.left), max(self.right, other.right)
        return Column(left, right, self.cells | other.cells)

    def side(self) -> int:
        """-1 if its cells are set left, 1 if right, and 0 if neither shows, as with one width."""
        lefts = [cell.left for cell in self.cells.values()]
        rights = [cell.right for cell in self.cells.values()]
        return (max(rights) - min(rights) < _FLUSH) - (max(lefts) - min(lefts) < _FLUSH)


def rows_of(cells: Sequence[Span]) -> list[list[Span]]:
    """From the top down, each from left to right."""
    rows: list[list[Span]] = []
    for cell in sorted(cells, key=lambda cell: -cell.top):
        if rows and any(cell.is_level_with(other) for other in rows[-1][:MAX_COLUMNS]):
            rows[-1].append(cell)
        else:
            rows.append([cell])
    return [sorted(row, key=lambda cell: cell.left) for row in rows]


def find_columns(rows: Sequence[Sequence[Span]]) -> list[Column]:
    columns = under_centred_names(rows) or [replace(each, cells={}) for each in _stacks(rows)]
    for at, row in enumerate(rows):
        for cell in row:
            if len(crossed := [column for column in columns if column.holds(cell)]) == 1:
                crossed[0].cells[at] = cell
    has_units = len(rows) > 2 and len(rows[1]) < len(rows[0]) and not any(map(is_figure, rows[1]))
    # A short second row may as well be values, so both readings are tried.
    headers = [{0, 1}, {0}] if has_units else [{0}]
    if (depth := header_depth(rows)) > 1:  # Names may take several lines.
        headers.append(set(range(depth)))
    columns = [column for column in columns if column.cells]
    return min((_with_headers_joined(columns, named) for named in headers), key=len)


def under_centred_names(rows: Sequence[Sequence[Span]]) -> list[Column]:
    """The columns, if the first row is names that are centred, and some miss their values."""
    names, values = rows[0][: MAX_COLUMNS + 1], (cell for row in rows[1:] for cell in row)
    if all(any(map(cell.is_above_or_below, names)) for cell in values):
        return []
    extents = [(each.left, each.right) for each in names]
    stacks = [(each.left, each.right, each.side()) for each in _stacks(rows[1:])]
    return [Column(*each) for each in centred_columns(extents, stacks)]


def _stacks(rows: Sequence[Sequence[Span]]) -> list[Column]:
    """Cells that stand above one another, from left to right."""
    columns: list[Column] = []
    for at, row in sorted(enumerate(rows), key=lambda pair: len(pair[1]), reverse=True):
        for cell in row if len(row) > 1 else ():
            crossed = [column for column in columns if column.holds(cell)]
            if len(crossed) == 2 and _are_name_and_values(*crossed):
                # Short values can miss their own name, which a longer one then reaches.
                columns = [column for column in columns if column not in crossed]
                columns += (crossed := [crossed[0].joined(crossed[1])])
            if not crossed and len(columns) <= MAX_COLUMNS:
                columns.append(Column(cell.left, cell.right, {at: cell}))
            elif len(crossed) == 1:
                crossed[0].left = min(crossed[0].left, cell.left)
                crossed[0].right = max(crossed[0].right, cell.right)
                crossed[0].cells[at] = cell
    return sorted(columns, key=lambda column: column.left)


def _are_name_and_values(one: Column, other: Column) -> bool:
    return {0} in (one.rows, other.rows) and one.rows.isdisjoint(other.rows)


def _with_headers_joined(columns: list[Column], named: set[int]) -> list[Column]:
    """A name need not overlap its values, as when it is set left and they are set right."""
    # Values that are set right end after their name, and those set left begin before it.
    for step in 1, -1:
        columns = _paired(columns, named, step, {step})
    before, after = (
        _paired(_paired(columns, named, step, _ANY_SIDE), named, -step, _ANY_SIDE)
        for step in (1, -1)
    )
    if len(before) == len(after) and not any(map(_has_name_set_left, columns[1:])):
        for one, other in zip(before, after, strict=True):
            one.is_doubtful = one.rows != other.rows
    return min(before, after, key=len)


def _paired(columns: Sequence[Column], named: set[int], step: int, sides: set[int]) -> list[Column]:
    """Joins each bare name to nameless values beside it: on its right, if `step` is 1."""
    paired: list[Column] = []
    for column in columns[::step]:
        follows_name = paired and 0 in paired[-1].cells and paired[-1].rows <= named
        if follows_name and named.isdisjoint(column.cells) and column.side() in sides:
            paired.append(paired.pop().joined(column))
        else:
            paired.append(replace(column))
    return paired[::step]


def _has_name_set_left(column: Column) -> bool:
    return 0 in column.cells and column.side() < 0


def without_gaps(columns: list[Column]) -> list[Column]:
    """A short text that is centred over two named columns stands in the gap between them."""
    gaps = [
        column
        for left, column, right in zip(columns, columns[1:], columns[2:], strict=False)
        if 0 in left.rows & right.rows and not column.rows & (left.rows | right.rows)
    ]
    return [column for column in columns if column not in gaps]


def place_cells(rows: Sequence[Sequence[Span]], columns: Sequence[Column]) -> list[list[Cell]]:
    """A cell that is merged over two rows stands between them, where both have an empty cell."""
    grid = [_placed(row, columns) for row in rows]
    merged: list[list[Cell]] = []
    for at, cells in enumerate(grid):
        if 0 < at < len(grid) - 1 and _is_between(rows[at - 1 : at + 2], grid[at - 1 : at + 2]):
            merged[-1], grid[at + 1] = _filled(merged[-1], cells), _filled(grid[at + 1], cells)
        elif at == 1 and _fits_into(cells, merged[0]) and not any(map(has_digit, cells)):
            merged[0] = _filled(merged[0], cells)  # The header's second line.
        else:
            merged.append(cells)
    return merged


def _is_between(rows: Sequence[Sequence[Span]], grid: Sequence[Sequence[Cell]]) -> bool:
    is_close = rows[0][0].bottom - rows[2][0].top < 2 * rows[1][0].height
    return is_close and _fits_into(grid[1], grid[0]) and _fits_into(grid[1], grid[2])


def _fits_into(cells: Sequence[Cell], other: Sequence[Cell]) -> bool:
    return not any(one.text and two.text for one, two in zip(cells, other, strict=True))


def _filled(cells: Sequence[Cell], other: Sequence[Cell]) -> list[Cell]:
    return [one if one.text else two for one, two in zip(cells, other, strict=True)]


def has_digit(cell: Cell) -> bool:
    return any(map(str.isdigit, cell.text))


def _placed(row: Sequence[Span], columns: Sequence[Column]) -> list[Cell]:
    texts: list[list[str]] = [[] for _ in columns]
    for cell in row:
        for at in _places(cell, row, columns):
            texts[at].append(cell.text)
    return [Cell(" ".join(parts)) for parts in texts]


def _places(cell: Span, row: Sequence[Span], columns: Sequence[Column]) -> list[int]:
    """A cell that is centred over several columns is in each. One that only overflows is not."""
    shared = [min(c.right, cell.right) - max(c.left, cell.left) for c in columns]
    best = shared.index(max(shared))
    places = [at for at, width in enumerate(shared) if width > 0]
    if len(places) > 1 and len(row) == 1:  # The heading of a section.
        return [0]
    if not places:
        after = sum(column.right <= cell.left for column in columns)
        places = [at for at in (after - 1, after) if 0 <= at < len(columns)]
    if len(places) == 1:
        return places
    edges = cell.left - columns[places[0]].left, columns[places[-1]].right - cell.right
    is_taken = any(columns[at].holds(other) for at in places for other in row if other is not cell)
    return [best] if is_taken or (min(edges) < 1 < abs(edges[0] - edges[1])) else places
