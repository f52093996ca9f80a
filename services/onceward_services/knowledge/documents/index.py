"""One base's search index in memory, which follows the store's log of changes."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from onceward.stores.documents import Base, Change, DocumentStore, Users
from onceward_services.knowledge.documents.encoding import VECTOR_TYPE, unpack_bags
from onceward_services.knowledge.postings import Array, Postings

_PASSAGES_PER_FETCH = 8192
_GONE, _EVERYONE = 0, 1


class BaseIndex:
    """A row for each passage. Rows of old versions stay, hidden from everyone."""

    def __init__(self, base: int) -> None:
        self.base = base
        self.lock = threading.Lock()
        """Held by whichever thread reads or changes the rows."""
        self.postings = Postings()
        self.numbers: Array = np.zeros(0, np.int64)
        self.documents: Array = np.zeros(0, np.int64)
        """The same for all rows of one document."""
        self._vectors: list[tuple[int, Array]] = []
        self._audiences: Array = np.zeros(0, np.intp)
        self._audience_ids: dict[Users, int] = {(): _GONE, None: _EVERYONE}
        self._audiences_of: defaultdict[str, list[int]] = defaultdict(list)
        self._rows: dict[str, tuple[int, int]] = {}
        self._stale_rows = 0
        self._applied = self._current = 0
        self._following = asyncio.Lock()

    @property
    def is_mostly_stale(self) -> bool:
        return self._stale_rows > max(len(self.numbers) // 2, 1000)

    async def catch_up(self, store: DocumentStore, base: Base) -> None:
        """Returns once every change up to the base's sequence shows."""
        if self._current >= base.sequence:
            return
        async with self._following:
            while max(self._current, self._applied) < base.sequence and (
                changes := await store.changes(base.id, self._applied, _PASSAGES_PER_FETCH)
            ):
                await asyncio.to_thread(self._apply, changes)
            self._current = max(self._current, base.sequence)

    def visible_to(self, user: str) -> Array:
        allowed = np.zeros(len(self._audience_ids), bool)
        allowed[[_EVERYONE, *self._audiences_of.get(user, ())]] = True
        return allowed.take(self._audiences)

    def similarity(self, vector: Array | None) -> Array:
        """Each row's cosine with a unit vector. NaN where either has none."""
        cosines = np.full(len(self.numbers), np.nan, np.float32)
        for first, block in self._vectors:
            if vector is not None and block.shape[1] == len(vector):
                cosines[first : first + len(block)] = block @ vector
        return cosines

    def _apply(self, changes: Sequence[Change]) -> None:
        with self.lock:
            # A thread whose search was cancelled may have applied some already.
            changes = [change for change in changes if change.sequence > self._applied]
            for change in changes:
                start, stop = self._rows.pop(change.id, (0, 0))
                self._audiences[start:stop] = _GONE
                self._stale_rows += stop - start
                self._applied = change.sequence
            if added := [change for change in changes if change.passages]:
                self._append(added)

    def _append(self, added: Sequence[Change]) -> None:
        sizes = [change.passages for change in added]
        starts = len(self.numbers) + np.cumsum(sizes) - sizes
        for change, start in zip(added, starts.tolist(), strict=True):
            self._rows[change.id] = (start, start + change.passages)
        self._append_vectors(added)
        self.postings.add([bag for each in added for bag in unpack_bags(each.terms, each.passages)])

        documents = np.repeat(starts, sizes)
        positions = np.arange(len(self.numbers), len(self.postings.lengths)) - documents
        numbers = np.repeat([change.first_number for change in added], sizes) + positions
        audiences = np.repeat([self._audience_id(change.users) for change in added], sizes)
        self.documents = np.concatenate([self.documents, documents])
        self.numbers = np.concatenate([self.numbers, numbers])
        self._audiences = np.concatenate([self._audiences, audiences])

    def _append_vectors(self, added: Sequence[Change]) -> None:
        embedded = [
            (self._rows[change.id][0], np.frombuffer(vectors, VECTOR_TYPE).reshape(passages, -1))
            for change in added
            if (vectors := change.vectors) and (passages := change.passages)
        ]
        if not embedded:
            return
        # A small last block is taken into the new one, so that single edits do not pile up blocks.
        if self._vectors and embedded[-1][0] - self._vectors[-1][0] < _PASSAGES_PER_FETCH // 4:
            embedded.insert(0, self._vectors.pop())
        first, (last, tail) = embedded[0][0], embedded[-1]
        block = np.full((last + len(tail) - first, tail.shape[1]), np.nan, np.float32)
        for start, rows in embedded:
            block[start - first : start - first + len(rows)] = rows
        self._vectors.append((first, block))

    def _audience_id(self, users: Users) -> int:
        if users not in self._audience_ids:
            self._audience_ids[users] = number = len(self._audience_ids)
            for user in users or ():
                self._audiences_of[user].append(number)
        return self._audience_ids[users]
