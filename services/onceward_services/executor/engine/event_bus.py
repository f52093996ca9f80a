"""Live news of runs, for those who watch them. It is only ever a short cut to the journal."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from onceward.api.executor.v1.call_pb2 import CallProgress
from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.run_pb2 import Run
from onceward.api.executor.v1.signal_pb2 import DraftPiece, RunNews
from onceward.api.provider.v1.completion_pb2 import Delta
from onceward.stores.keys import ancestor_keys

_MAX_BACKLOG = 256
"""A subscriber that is further behind reads the journal instead, and costs no memory here."""
_KEEP_FINISHED_SECONDS = 1


class LiveOutput:
    """A reply that is streaming, or else the latest progress of a call."""

    def __init__(
        self, request: int, on_change: Callable[[], None], progress: CallProgress | None
    ) -> None:
        self.request = request
        self.progress = progress
        self.pieces: list[tuple[str, str]] = []
        """After a reset it is a new list."""
        self.length = 0
        self._on_change = on_change

    @property
    def text(self) -> str:
        return "".join([text for text, _ in self.pieces])

    def add(self, delta: Delta) -> None:
        if delta.reset:
            self.pieces, self.length = [], 0
        text, reasoning = delta.text, delta.reasoning
        self.pieces.append((text, reasoning))
        self.length += len(text) + len(reasoning)
        self._on_change()


class Subscription:
    """What one watcher has yet to see of one run."""

    def __init__(
        self, key: str, on_news: Callable[[], None], *, detailed: bool, relayed: bool = False
    ) -> None:
        self.relayed = relayed
        """It stands for watchers on another executor."""
        self.key = key
        self.on_news = on_news
        self.detailed = detailed
        """Otherwise it hears only that the run may have come to rest."""
        self.wants_pieces = detailed
        self.events: list[Event] = []
        self.stale = False
        """Something happened that only the store can tell."""
        self.finished: Run | None = None
        self._pieces: list[tuple[str, str]] | None = None
        self._seen = self._position = 0

    def take_piece(self, draft: LiveOutput) -> DraftPiece | None:
        """All of the draft that this subscriber has not had, in one piece."""
        if self._pieces is not draft.pieces:
            self._pieces, self._seen, self._position = draft.pieces, 0, 0
        if not (new := draft.pieces[self._seen :]):
            return None
        text, reasoning = map("".join, zip(*new, strict=True))
        piece = DraftPiece(
            request=draft.request,
            position=self._position,
            text=text,
            reasoning=reasoning,
            progress=draft.progress,
        )
        self._seen, self._position = len(draft.pieces), draft.length
        return piece


class EventBus:
    def __init__(self) -> None:
        self.subscriptions: dict[str, set[Subscription]] = {}
        self.drafts: dict[str, LiveOutput] = {}
        self.just_finished: dict[str, Run] = {}
        """Runs that ended with nobody watching. A short one can end before its caller waits."""

    def subscribe(self, subscription: Subscription) -> None:
        self.subscriptions.setdefault(subscription.key, set()).add(subscription)

    def unsubscribe(self, subscription: Subscription) -> None:
        others = self.subscriptions[subscription.key]
        others.remove(subscription)
        if not others:
            del self.subscriptions[subscription.key]

    def draft(self, key: str, request: int, progress: CallProgress | None = None) -> LiveOutput:
        def changed() -> None:
            for subscription in self.subscriptions.get(key, ()):
                if subscription.wants_pieces:
                    subscription.on_news()

        self.drafts[key] = LiveOutput(request, changed, progress)
        return self.drafts[key]

    def end_progress(self, key: str, slot: str) -> None:
        if (draft := self.drafts.get(key)) and draft.progress and draft.progress.slot == slot:
            del self.drafts[key]

    def committed(
        self,
        key: str,
        events: Sequence[Event],
        finished: Run | None = None,
        *,
        relayed: bool = True,
    ) -> None:
        """Without `relayed` it is not passed on, since it came from another executor."""
        draft = self.drafts.get(key)
        if draft and any(event.sequence > draft.request and ends_draft(event) for event in events):
            del self.drafts[key]
        if finished and not (finished.parent_run_id or key in self.subscriptions):
            self.just_finished[key] = finished
            loop = asyncio.get_running_loop()
            loop.call_later(_KEEP_FINISHED_SECONDS, self.just_finished.pop, key, None)
        parked = events[-1].HasField("run_parked")
        for subscription in self._audience(key, relayed):
            if subscription.detailed:
                subscription.events += events
                if len(subscription.events) > _MAX_BACKLOG:
                    subscription.events, subscription.stale = [], True
            subscription.stale |= parked
            subscription.finished = finished
            if subscription.detailed or parked or finished:
                subscription.on_news()
        if parked:  # That may have been the last run at work in its tree.
            for ancestor in ancestor_keys(key):
                self.mark_stale(ancestor, relayed=relayed)

    def mark_stale(self, key: str, *, relayed: bool = True) -> None:
        for subscription in self._audience(key, relayed):
            subscription.stale = True
            subscription.on_news()

    def _audience(self, key: str, relayed: bool) -> Iterable[Subscription]:
        everyone = self.subscriptions.get(key, ())
        return everyone if relayed else [each for each in everyone if not each.relayed]

    def hear(self, news: RunNews) -> None:
        """Takes in news from the executor that holds a run."""
        key, piece = news.key, news.piece
        if news.events:
            finished = news.finished if news.HasField("finished") else None
            self.committed(key, news.events, finished, relayed=False)
        if news.stale:
            self.mark_stale(key, relayed=False)
        if news.HasField("piece") and key in self.subscriptions:
            progress = piece.progress if piece.HasField("progress") else None
            draft = (
                self.drafts.get(key) if piece.position else self.draft(key, piece.request, progress)
            )
            # After a gap the rest is dropped. The event that ends the reply has all of it.
            if draft and (draft.request, draft.length) == (piece.request, piece.position):
                draft.add(Delta(text=piece.text, reasoning=piece.reasoning))


def ends_draft(event: Event) -> bool:
    return event.WhichOneof("kind") in ("model_replied", "model_failed", "history_compacted")
