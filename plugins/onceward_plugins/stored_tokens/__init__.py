"""Accepts the tokens that `onceward tokens create` stores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.authentication import Authenticator, AuthenticatorFactory


@hookimpl
def onceward_authenticators() -> Mapping[str, AuthenticatorFactory]:
    return {"stored": _create}


def _create(open_store: Any) -> Authenticator:
    from onceward_plugins.stored_tokens.authenticator import StoredTokens

    return StoredTokens(open_store)
