"""The interface of plugins that tell who holds a bearer token."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

from onceward.api.common.v1.identity_pb2 import Identity

if TYPE_CHECKING:
    from onceward.stores.store import Store

STORED_TOKEN_PREFIX = "owt_"
TRUST_SECONDS = 2.0
"""How long a server relies on an authenticator's answer before it asks again."""


class Authenticator(Protocol):
    """Either method may raise Unavailable, which refuses the request."""

    async def identify(self, token: str) -> Identity | None:
        """The token's holder, or None to leave it to the next authenticator.

        Raises Unauthenticated for a token of its own that is no longer good.
        """

    async def in_force(self) -> bool:
        """Whether the server must refuse requests that have no token."""


AuthenticatorFactory = Callable[[Callable[[], Awaitable["Store"]]], Authenticator]
"""It is given a way to open the store, which it need not use."""
