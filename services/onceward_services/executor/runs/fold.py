"""Folds: things that are computed from a journal and nothing else."""

from collections.abc import Callable, Iterable
from typing import Any

from onceward.api.executor.v1.event_pb2 import Event

Rule = Callable[[Any, Event], None]


class Folds:
    """Hands each event to the objects that have a method `on_<kind>(body, event)`.

    The same methods see a run's events as they are recorded and when they are replayed, which is
    why starting, resuming and recovering are one path.
    """

    def __init__(self, *members: object) -> None:
        self._members = members
        self._rules: dict[str, list[Rule]] = {}

    def apply(self, event: Event) -> None:
        kind = event.WhichOneof("kind")
        if kind is None:  # From a newer version, and so of no concern to these rules.
            return
        if (rules := self._rules.get(kind)) is None:
            found = (getattr(member, f"on_{kind}", None) for member in self._members)
            rules = self._rules[kind] = [rule for rule in found if rule]
        for rule in rules:
            rule(getattr(event, kind), event)

    def replay(self, events: Iterable[Event]) -> None:
        for event in events:
            self.apply(event)
