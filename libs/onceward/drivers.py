"""The interface to models. Drivers, the provider service and its remote client all share it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from onceward.api.provider.v1.completion_pb2 import Completion, Delta, ModelInfo, ModelSetup
from onceward.api.provider.v1.message_pb2 import Message

if TYPE_CHECKING:
    from onceward.spec.providers import ProviderSpec

OnDelta = Callable[[Delta], None]


class Conversation(Protocol):
    """Successive calls with one setup, over a history that only grows.

    Because it only grows, each message is encoded, and sent between services, just once.
    """

    async def complete(self, history: Sequence[Message], on_delta: OnDelta) -> Completion:
        """Gets the next reply. `history` begins with the history of the previous call.

        Raises ModelError. Cancelling the task closes the stream.
        """

    def close(self) -> None:
        """Frees what was kept about the conversation."""


class Driver(Protocol):
    """Speaks to one configured provider. It makes one attempt per call, and never retries."""

    def open(self, setup: ModelSetup) -> Conversation:
        """Does no I/O. Raises OncewardError if the setup is wrong or the key is missing."""

    async def close(self) -> None: ...


DriverFactory = Callable[[str, "ProviderSpec"], Driver]
"""Makes a driver from a provider's name and configuration."""


@dataclass(frozen=True)
class Preset:
    """A provider that is known by name."""

    settings: Mapping[str, Any]
    """As they would be written under `providers`."""
    url_variables: Sequence[str] = ()
    """The first of these that is set replaces `base_url`."""


class Models(Protocol):
    """What the executor needs of the provider service."""

    async def describe(self, setup: ModelSetup) -> ModelInfo:
        """Checks a setup without calling the model. Raises OncewardError."""

    def open(self, setup: ModelSetup) -> Conversation:
        """Never raises: a setup that is wrong fails the first call."""
