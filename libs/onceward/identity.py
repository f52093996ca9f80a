"""What a caller's identity allows."""

from onceward.api.common.v1.identity_pb2 import (
    ROLE_OPERATOR,
    ROLE_SERVICE,
    ROLE_UNSPECIFIED,
    Identity,
    Role,
)
from onceward.errors import PermissionDenied
from onceward.jsonform import short_name

DEFAULT = "default"


def local_identity() -> Identity:
    """Who an embedded process acts as: it can open the database, so it may do anything."""
    return Identity(tenant=DEFAULT, user=DEFAULT, roles=[ROLE_OPERATOR], act_as=True)


def service_identity() -> Identity:
    return Identity(tenant=DEFAULT, user="onceward", roles=[ROLE_SERVICE], act_as=True)


def has_role(caller: Identity, role: Role.ValueType) -> bool:
    return max(caller.roles, default=ROLE_UNSPECIFIED) >= role


def require_role(caller: Identity, role: Role.ValueType, action: str) -> None:
    if not has_role(caller, role):
        name = short_name(Role.DESCRIPTOR, role)
        raise PermissionDenied("wrong_role", f"{action} needs a token with the '{name}' role.")


def delegate(holder: Identity, wanted: Identity) -> Identity:
    """The identity that a request gets when the token's holder asks to act as someone.

    A service may be anyone. With `act_as`, a holder may be any user of its tenant, and keeps its
    roles. Empty fields of `wanted` mean no change.
    """
    tenant, user = wanted.tenant or holder.tenant, wanted.user or holder.user
    if has_role(holder, ROLE_SERVICE):
        return Identity(tenant=tenant, user=user, roles=wanted.roles or holder.roles)
    if tenant != holder.tenant or (user != holder.user and not holder.act_as):
        raise PermissionDenied("cannot_act_as", f"This token may not act as user '{user}'.")
    return Identity(tenant=tenant, user=user, roles=holder.roles, act_as=holder.act_as)
