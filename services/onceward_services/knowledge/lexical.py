"""Ranking by words: BM25, then one round of relevance feedback (RM3).

Every statistic is taken over the rows that the reader may see. So a hidden or removed text has no
effect on any score, and replicas agree whatever order they learnt things in.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np

from onceward_services.knowledge.postings import Array, Postings
from onceward_services.knowledge.terms import bag_of, query_terms

# The customary values for both methods.
_K1, _B = 1.5, 0.75
_FEEDBACK_ROWS = _FEEDBACK_TERMS = 10
# Of the commonest terms in those rows, so many are looked up to find the most telling.
_CANDIDATE_TERMS = 30

VisibleRows = tuple[Postings, Array]
"""An index, and for each of its rows whether the reader may see it."""


class TextIndex:
    """Searches a fixed list of (title, text) pairs. A word of a title counts double."""

    def __init__(self, texts: Iterable[tuple[str, str]]) -> None:
        self._postings = Postings()
        self._postings.add([bag_of(title, text) for title, text in texts])

    def search(self, query: str, limit: int) -> list[tuple[int, float]]:
        """The positions and scores of the best texts that share a word with the query."""
        everything = np.ones(len(self._postings.lengths), bool)
        scores = relevance(query, [(self._postings, everything)])
        return [(row, float(scores[row])) for row in best_rows(scores, limit)]


def relevance(query: str, indexes: Sequence[VisibleRows]) -> Array:
    """A score for each row of each index in turn. Zero where hidden, or no word is shared."""
    corpus = _Corpus(indexes)
    asked = query_terms(query)
    scores = np.zeros(len(corpus.visible), np.float32)
    for (rows, counts), weight in zip(corpus.occurrences(list(asked)), asked.values(), strict=True):
        corpus.credit(scores, rows, counts, weight)
    # With so few matches, feedback would only tell each of them that it is like itself.
    if np.count_nonzero(matched := scores > 0) > _FEEDBACK_ROWS:
        _add_feedback(corpus, scores, asked.total())
        scores *= matched
    return scores


def best_rows(scores: Array, limit: int) -> list[int]:
    """The rows with the highest positive scores, best first. Of equals, the earlier wins."""
    # A floor from the best of each block leaves few to sort. `np.partition` is slow on many zeros.
    peaks = np.maximum.reduceat(scores, np.arange(0, len(scores), 128))
    least = np.sort(peaks)[-limit] if limit <= len(peaks) else 0
    rows = np.flatnonzero(scores >= least if least > 0 else scores > 0)
    best: list[int] = rows[np.argsort(-scores[rows], kind="stable")[:limit]].tolist()
    return best


def _add_feedback(corpus: "_Corpus", scores: Array, weight: float) -> None:
    """Scores the terms that mark the best rows too, together as heavily as the query's own."""
    best = best_rows(scores, _FEEDBACK_ROWS)
    held, shares = [], []
    for row in best:
        terms, counts = corpus.contents(row)
        held.append(terms)
        shares.append(counts * (math.exp(scores[row] - scores[best[0]]) / max(counts.sum(), 1)))
    terms, places = np.unique(np.concatenate(held), return_inverse=True)
    share = np.bincount(places, np.concatenate(shares))
    common = best_rows(share, _CANDIDATE_TERMS)
    found = corpus.occurrences(terms[common].tolist())
    telling = share[common] * [corpus.rarity(len(rows)) for rows, _ in found]
    chosen = best_rows(telling, _FEEDBACK_TERMS)
    for at in chosen:
        corpus.credit(scores, *found[at], float(weight * telling[at] / telling[chosen].sum()))


class _Corpus:
    """Several indexes as one, with their rows numbered straight through."""

    def __init__(self, indexes: Sequence[VisibleRows]) -> None:
        self._indexes = [postings for postings, _ in indexes]
        self._starts = list(accumulate((len(mask) for _, mask in indexes), initial=0))
        self.visible = np.concatenate([mask for _, mask in indexes])
        self._size = int(np.count_nonzero(self.visible))
        lengths = np.concatenate([postings.lengths for postings in self._indexes])
        words = float(lengths.sum(where=self.visible, dtype=np.float64))
        self._damping = _K1 * (1 - _B) + lengths * (_K1 * _B * self._size / max(words, 1))

    def occurrences(self, terms: Sequence[int]) -> list[tuple[Array, Array]]:
        found = self._indexes[0].occurrences(terms)
        for postings, start in zip(self._indexes[1:], self._starts[1:], strict=False):
            found = [
                (np.concatenate([rows, more + start]), np.concatenate([counts, often]))
                for (rows, counts), (more, often) in zip(
                    found, postings.occurrences(terms), strict=True
                )
            ]
        if self._size == len(self.visible):
            return found
        return [(rows[seen := self.visible[rows]], counts[seen]) for rows, counts in found]

    def contents(self, row: int) -> tuple[Array, Array]:
        at = int(np.searchsorted(self._starts, row, "right")) - 1
        return self._indexes[at].contents(row - self._starts[at])

    def rarity(self, rows: int) -> float:
        return math.log(1 + (self._size - rows + 0.5) / (rows + 0.5))

    def credit(self, scores: Array, rows: Array, counts: Array, weight: float) -> None:
        saturation = counts / (counts + self._damping[rows])
        np.add.at(scores, rows, saturation * (weight * self.rarity(len(rows))))
