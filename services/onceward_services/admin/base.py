"""What the groups of methods share."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from onceward._internal.settings import Settings
from onceward.api.admin.v1.operations_pb2 import HealthCheck
from onceward.coordination import Lease
from onceward.stores.services.admin import AdminStore


@dataclass
class Methods:
    settings: Settings
    store: AdminStore
    list_holders: Callable[[], Awaitable[Iterable[str]]]
    """The executors that hold runs."""
    read_leases: Callable[[Sequence[str]], Awaitable[list[Lease]]]
    """Those of these executors, from whichever backend has them."""
    run_checks: Callable[[], Awaitable[list[HealthCheck]]]
    restored_at: Callable[[], Awaitable[float | None]]
    on_tokens_changed: Callable[[], None]
