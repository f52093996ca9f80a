"""Tells a person by email that a run is waiting."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onceward import Callback
from onceward.api.executor.v1.waiting_pb2 import WaitingItem
from onceward.spec.options import read_options
from onceward_maildrop.outbox import Outbox, OutboxOptions


class Options(OutboxOptions):
    to: str


class Notices(Callback):
    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        self._options = read_options(Options, options)
        self._outbox = Outbox(self._options, folder)

    def on_waiting(self, tenant: str, item: WaitingItem) -> None:
        # After a crash Onceward may tell of the same item again.
        key = hashlib.sha256(f"{tenant}/{item.id}".encode()).hexdigest()[:32]
        if not self._outbox.holds(key):
            body = f"{item.message}\n\nSee it with: onceward waiting\n"
            subject = f"Item {item.id} is waiting for you"
            self._outbox.drop(key, self._outbox.compose(self._options.to, subject, body))
