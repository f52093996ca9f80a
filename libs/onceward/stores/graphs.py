"""What the router keeps: published providers, and the graph runs of outside hosts."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from onceward.api.router.v1.provider_pb2 import Bundle, ProviderSummary


class SavedRun(NamedTuple):
    document: bytes
    requests: tuple[str, ...]
    """The ids of the latest requests that changed it."""


Edit = Callable[[Mapping[str, SavedRun]], Mapping[str, SavedRun]]
"""From the runs that exist, by name, to those that should be written."""


class GraphStore(Protocol):
    async def put_bundle(self, tenant: str, digest: str, bundle: Bundle) -> None: ...

    async def bundle(self, tenant: str, digest: str) -> Bundle | None: ...

    async def publish(self, tenant: str, provider: ProviderSummary) -> None:
        """Makes a stored bundle the current version of its provider."""

    async def published(self, tenant: str, first: str, limit: int) -> list[ProviderSummary]:
        """Current versions in the order of their ids, from the id `first` on."""

    async def run(self, tenant: str, user: str, name: str) -> SavedRun | None: ...

    async def edit_runs(
        self, tenant: str, user: str, names: Sequence[str], edit: Edit
    ) -> Mapping[str, SavedRun]:
        """Edits runs atomically, and returns them as they then are. If `edit` raises, none changes.

        Edits of one name take turns, even while no run has that name.
        """
