"""From a request's headers to its caller."""

from collections.abc import Mapping

from onceward.api.common.v1.identity_pb2 import ROLE_SERVICE, Identity, Role
from onceward.errors import Unauthenticated
from onceward.identity import DEFAULT, delegate, service_identity
from onceward.ids import sha256
from onceward.jsonform import enum_value
from onceward.rpc.wire import identity_from_headers
from onceward.secrets import protect
from onceward.settings import Settings


class Tokens:
    def __init__(self, settings: Settings) -> None:
        holders = {
            static.token.get_secret_value(): Identity(
                tenant=static.tenant,
                user=static.user,
                roles=[enum_value(Role.DESCRIPTOR, static.role)],
                act_as=static.act_as,
            )
            for static in settings.tokens
        }
        if settings.service_token:
            holders[settings.service_token.get_secret_value()] = service_identity()
        # By digest, so that how long a lookup takes says nothing about a token.
        self._holders = {sha256(protect(token)): holder for token, holder in holders.items()}

    @property
    def required(self) -> bool:
        return bool(self._holders)

    async def caller(self, headers: Mapping[str, str]) -> Identity:
        return delegate(
            self._holder(headers.get("authorization", "")), identity_from_headers(headers)
        )

    def _holder(self, authorization: str) -> Identity:
        if not self.required:
            # The server is on loopback, and its services call each other without tokens.
            return Identity(tenant=DEFAULT, user=DEFAULT, roles=[ROLE_SERVICE])
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise Unauthenticated("token_missing", "This server needs a token. Set ONCEWARD_TOKEN.")
        if (holder := self._holders.get(sha256(token.strip()))) is None:
            raise Unauthenticated("token_unknown", "The server does not know this token.")
        return holder
