"""Ranks the passages of several bases as one, by words and, where there are vectors, by meaning."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from onceward_services.knowledge.documents.index import BaseIndex
from onceward_services.knowledge.lexical import best_rows, relevance
from onceward_services.knowledge.postings import Array

# A passage that shares no word with the query, and is no nearer than this, is unrelated to it.
_UNRELATED_COSINE = 0.2


class Ranked(NamedTuple):
    base: int
    number: int
    score: float


def rank(
    indexes: Sequence[BaseIndex],
    user: str,
    query: str,
    vectors: Mapping[int, Array],
    limit: int,
    *,
    distinct: bool,
) -> list[Ranked]:
    """`vectors` has the query's embedding for each base that has one. Indexes come by name."""
    with ExitStack() as locks:
        for index in indexes:
            locks.enter_context(index.lock)
        masks = [index.visible_to(user) for index in indexes]
        scores = relevance(query, [(i.postings, m) for i, m in zip(indexes, masks, strict=True)])
        if vectors:
            cosines = [index.similarity(vectors.get(index.base)) for index in indexes]
            scores = _fuse(scores, np.concatenate(cosines), np.concatenate(masks))
        starts = np.cumsum([0, *map(len, masks)])

        wanted = 2 * limit
        while True:
            rows = best_rows(scores, wanted)
            found: dict[tuple[int, int], Ranked] = {}
            for row, at in zip(rows, starts.searchsorted(rows, "right") - 1, strict=True):
                index, own = indexes[at], row - starts[at]
                hit = Ranked(index.base, int(index.numbers[own]), float(scores[row]))
                found.setdefault((at, index.documents[own] if distinct else own), hit)
            if len(found) >= limit or len(rows) < wanted:
                return list(found.values())[:limit]
            wanted *= 8


def _fuse(lexical: Array, cosines: Array, visible: Array) -> Array:
    """The mean of the two scores, each scaled so that its best is 1. Words alone if no vector.

    Unlike fusing ranks, this keeps how far ahead a passage is, as with a rare code that matches.
    """
    by_words = lexical / (lexical.max(initial=0) or 1)
    by_meaning = np.fmax(cosines - _UNRELATED_COSINE, 0) * visible
    by_meaning /= by_meaning.max(initial=0) or 1
    return np.where(np.isnan(cosines), by_words, (by_words + by_meaning) / 2)
