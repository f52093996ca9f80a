"""An inverted index in memory. It only grows: a reader leaves rows out with a mask."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onceward_services.knowledge.terms import COUNT_MASK, STOP_WORD

Array = NDArray[Any]

_COUNT = np.uint64(COUNT_MASK)
# Bounds the pause and the memory that one merge takes.
_MAX_MERGED_ENTRIES = 1 << 20


class _Segment:
    """Consecutive rows, both by row and by term."""

    def __init__(self, first_row: int, entries: Array, sizes: Array) -> None:
        self.first_row = first_row
        self.entries = entries
        self.sizes = sizes
        self.ends = np.cumsum(sizes)
        order = np.argsort(entries)
        ordered = entries[order]
        rows = np.arange(first_row, first_row + len(sizes), dtype=np.int32)
        self.rows = np.repeat(rows, sizes)[order]
        self.counts = (ordered & _COUNT).astype(np.uint16)
        ordered &= ~_COUNT
        starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)])
        self.terms = ordered[starts]
        self.bounds = np.r_[starts, len(ordered)]

    def spans(self, terms: Array) -> list[slice]:
        starts = self.bounds[self.terms.searchsorted(terms, "left")].tolist()
        stops = self.bounds[self.terms.searchsorted(terms, "right")].tolist()
        return list(map(slice, starts, stops))


class Postings:
    def __init__(self) -> None:
        self.lengths: Array = np.zeros(0, np.float32)
        """Each row's number of words, stop words aside."""
        self._segments = [_Segment(0, np.zeros(0, np.uint64), np.zeros(0, np.intp))]

    def add(self, bags: Sequence[bytes]) -> None:
        """Appends a row for each bag, as `bag_of` makes them."""
        entries: Array = np.frombuffer(b"".join(bags), "<u8")
        sizes: Array = np.array([len(bag) // 8 for bag in bags], np.intp)
        first_row = len(self.lengths)
        words = np.r_[0, np.cumsum((entries & _COUNT) * (entries < STOP_WORD), dtype=np.int64)]
        lengths = np.diff(words[np.r_[0, np.cumsum(sizes)]])
        self.lengths = np.concatenate([self.lengths, lengths], dtype=np.float32)

        # Merging with neighbours of like size keeps segments few, at a logarithmic cost.
        while self._segments:
            last = self._segments[-1]
            if len(last.entries) > min(2 * len(entries), _MAX_MERGED_ENTRIES - len(entries)):
                break
            first_row = self._segments.pop().first_row
            entries = np.concatenate([last.entries, entries])
            sizes = np.concatenate([last.sizes, sizes])
        self._segments.append(_Segment(first_row, entries, sizes))

    def occurrences(self, terms: Sequence[int]) -> list[tuple[Array, Array]]:
        """For each term, the rows that have it and how often."""
        wanted = np.array(terms, np.uint64)
        found = [(segment, segment.spans(wanted)) for segment in self._segments]
        return [
            (
                np.concatenate([part.rows[spans[at]] for part, spans in found], dtype=np.intp),
                np.concatenate([part.counts[spans[at]] for part, spans in found]),
            )
            for at in range(len(terms))
        ]

    def contents(self, row: int) -> tuple[Array, Array]:
        """A row's terms and their counts, stop words aside."""
        at = bisect_right(self._segments, row, key=lambda segment: segment.first_row) - 1
        segment = self._segments[at]
        end = segment.ends[row - segment.first_row]
        entries = segment.entries[end - segment.sizes[row - segment.first_row] : end]
        entries = entries[entries < STOP_WORD]
        return entries & ~_COUNT, entries & _COUNT
