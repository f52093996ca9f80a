"""How executors share work: leases, dispatch and signals.

None of it is needed for safety, which comes from the fence in the store, and none of it needs to
be durable. It decides how soon work is picked up, and when a silent executor loses its runs.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Lease:
    name: str
    id: str
    """New with each acquisition."""
    version: int
    """Rises with each renewal."""
    expires_ms: int
    """By the backend's clock."""
    expired: bool = False
    """Whether that time had passed when it was read."""


class Leases(Protocol):
    """Each operation is atomic, uses the backend's clock, and raises Unavailable if it must."""

    async def acquire(self, name: str, ttl: float) -> Lease | None:
        """Succeeds only if there is no lease of that name, or it has expired."""

    async def renew(self, lease: Lease, ttl: float) -> Lease | None:
        """Succeeds only if the lease has that id and has not expired."""

    async def release(self, lease: Lease) -> bool:
        """Succeeds only if the lease has that id."""

    async def release_expired(self, lease: Lease) -> bool:
        """Succeeds only if it has expired, and its id, version and expiry all still match."""

    async def read(self, names: Sequence[str]) -> list[Lease]:
        """The leases that exist, including expired ones that nobody has released."""


class Dispatch(Protocol):
    """Hints that runs are ready. A lost hint only delays a run until the next sweep."""

    async def offer(self, keys: Sequence[str]) -> None: ...

    async def take(self, limit: int) -> list[str]:
        """Waits for hints. Each goes to one consumer."""


class Signals(Protocol):
    """Best-effort messages between executors, in order from each sender."""

    async def send(self, to: str | None, payload: bytes) -> None:
        """Sends to one executor, or with None to all, the sender included."""

    def receive(self, executor: str) -> AsyncIterator[bytes]: ...


@dataclass(frozen=True)
class Coordinator:
    leases: Leases
    dispatch: Dispatch
    signals: Signals


CoordinatorFactory = Callable[[str], AbstractAsyncContextManager[Coordinator]]
"""Opens a coordinator from its URL. The heartbeat opens its own, on another thread."""
