"""The unseen edges of a table's columns, where its names are centred and its values are not.

Such a value may stand nearer to the next name than to its own. But a name is halfway between the
edges of its column, so one edge gives the other, and with it the start of the next column.
"""

from collections.abc import Sequence

Extent = tuple[float, float]
"""A left and a right."""
Stack = tuple[float, float, int]
"""The extent of values, and the side that they are set to: -1, 1, or 0 if it does not show."""

# In points: how exactly text meets an edge, and the padding between two columns.
_FLUSH, _PADDINGS = 1.5, range(2, 40)


def centred_columns(names: Sequence[Extent], values: Sequence[Stack]) -> list[Extent]:
    """A column around each name, if every stack of values is flush in one. Otherwise none."""
    # The first column may have no name, or one that is set left. Then it takes more to be sure.
    for first_name, first_values, least in (0, 0, 2), (0, 1, 3), (1, 1, 3):
        named, stacks = names[first_name:], values[first_values:]
        if not least <= len(stacks) <= len(named):
            continue
        left, right, _ = stacks[0]
        if abs(named[0][0] - left) < _FLUSH < right - named[0][1]:  # The name is set left.
            continue
        layouts = [
            _laid_out(named, at, start, padding)
            for at in range(1 + (len(named) > len(stacks) > 2))  # The first may have no values.
            for start in (left, sum(named[at]) - right)
            for padding in _PADDINGS
        ]
        edges = [*values[0][:2], *(names[0] if first_name else ())] if first_values else []
        fits = [
            (misfit, each)
            for each in layouts
            if (misfit := _misfit(each, named, stacks)) < _FLUSH
            and all(edge < each[0][0] for edge in edges)
        ]
        if fits:
            return [(min(edges), max(edges)), *min(fits)[1]] if edges else min(fits)[1]
    return []


def _laid_out(names: Sequence[Extent], at: int, start: float, padding: float) -> list[Extent]:
    """All the columns, given the start of one."""
    for name in reversed(names[:at]):
        start = sum(name) - (start - padding)
    columns = []
    for name in names:
        columns.append((start, end := sum(name) - start))
        start = end + padding
    return columns


def _misfit(columns: Sequence[Extent], names: Sequence[Extent], stacks: Sequence[Stack]) -> float:
    """How far the worst text is from having a column to itself, in which it is aligned."""
    worst = max(column[0] - name[0] for column, name in zip(columns, names, strict=True))
    free = iter(columns)
    for left, right, side in stacks:
        if worst >= _FLUSH or not (column := next((c for c in free if c[1] > left), None)):
            return _FLUSH
        before, after = left - column[0], column[1] - right
        off = {-1: before, 1: after, 0: min(before, after, abs(before - after))}[side]
        worst = max(worst, -before, -after, off)
    return worst
