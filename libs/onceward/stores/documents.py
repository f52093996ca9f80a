"""Knowledge bases and their documents. Every search index can be rebuilt from what is here."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from onceward.api.knowledge.v1.document_pb2 import BaseInfo, Document, DocumentInfo

Users = tuple[str, ...] | None
"""An audience, sorted. None is everyone."""


class Base(NamedTuple):
    id: int
    """Random and below 2**48, so that a base made again under its old name is another base."""
    name: str
    embedder: str
    model: str
    """What the embedder stood for when it was first used."""
    dimensions: int
    sequence: int
    """Rises with each change, in the order of commits."""


class Version(NamedTuple):
    revision: str
    users: Users
    embedded: bool


class Prepared(NamedTuple):
    """A document, ready to be stored."""

    id: str
    title: str
    revision: str
    passages: Sequence[str]
    """At least one. Joined, they are its text."""
    terms: bytes
    vectors: bytes | None


class Change(NamedTuple):
    """A document's latest state, for an index. One that was removed has no passages."""

    sequence: int
    id: str
    first_number: int
    passages: int
    users: Users
    terms: bytes
    vectors: bytes | None


class Passage(NamedTuple):
    number: int
    """Consecutive within a document, and never used again in the base for any other text."""
    position: int
    text: str
    document_id: str
    title: str
    revision: str
    users: Users
    document_passages: int
    document_bytes: int
    base: str


class DocumentStore(Protocol):
    async def signing_key(self) -> bytes:
        """A random secret that all replicas share."""

    async def bases(self, tenant: str, names: Sequence[str]) -> list[Base]:
        """Those that exist, by name."""

    async def ensure_base(
        self, tenant: str, name: str, embedder: str, model: str, dimensions: int
    ) -> Base:
        """Makes the base if need be, and gives it the embedder unless it has one."""

    async def summaries(self, tenant: str) -> list[BaseInfo]: ...

    async def remove_base(self, base: int) -> None: ...

    async def versions(self, base: int, ids: Sequence[str]) -> dict[str, Version]: ...

    async def write(
        self, base: int, documents: Sequence[Prepared], audiences: Mapping[str, Users]
    ) -> bool:
        """Stores documents and sets audiences, by id, all or none. False if the base is gone.

        A document that is not in `audiences` keeps its audience, or is for everyone if it is new.
        """

    async def remove(self, base: int, ids: Sequence[str]) -> list[str]:
        """Returns the ids of those that were there."""

    async def changes(self, base: int, after: int, passages: int) -> list[Change]:
        """The next changes in order, about so many passages' worth. Empty only if there is none."""

    async def passages(self, base: int, numbers: Sequence[int]) -> dict[int, Passage]:
        """Those that still exist, by number, as of one moment."""

    async def document(self, base: int, document_id: str) -> Document | None: ...

    async def listing(self, base: int, after: str, limit: int) -> list[DocumentInfo]: ...
