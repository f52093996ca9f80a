"""The plugin hooks. Each returns what the plugin offers, by name.

A plugin is a module in the entry point group `onceward`. Every command imports it, so it should
import its dependencies inside its factories.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from onceward.authentication import AuthenticatorFactory
    from onceward.callbacks import CallbackFactory, CriterionFactory
    from onceward.coordination import CoordinatorFactory
    from onceward.documents import EmbedderFactory, Loader
    from onceward.drivers import DriverFactory, Preset
    from onceward.stores.store import StoreFactory
    from onceward.tools.base import ToolSourceFactory

GROUP = "onceward"

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@hookspec
def onceward_drivers() -> Mapping[str, DriverFactory]:
    """Model drivers, by the `driver` of a provider."""


@hookspec
def onceward_presets() -> Mapping[str, Preset]:
    """Providers that need no entry under `providers`, by their name in lower case."""


@hookspec
def onceward_stores() -> Mapping[str, StoreFactory]:
    """Stores, by the scheme of ONCEWARD_DATABASE_URL."""


@hookspec
def onceward_coordinators() -> Mapping[str, CoordinatorFactory]:
    """Backends for leases, dispatch and signals, by the scheme of ONCEWARD_REDIS_URL."""


@hookspec
def onceward_tool_sources() -> Mapping[str, ToolSourceFactory]:
    """Tool sources, by their `type` in a spec."""


@hookspec
def onceward_callbacks() -> Mapping[str, CallbackFactory]:
    """Callbacks, by their `type` in a spec."""


@hookspec
def onceward_criteria() -> Mapping[str, CriterionFactory]:
    """Completion criteria, by their `type` in a spec."""


@hookspec
def onceward_loaders() -> Mapping[str, Loader]:
    """Readers of files for knowledge bases, by suffix in lower case, such as `.md`."""


@hookspec
def onceward_embedders() -> Mapping[str, EmbedderFactory]:
    """Embedders, by their `type` in a spec, which is also their name with default options."""


@hookspec
def onceward_authenticators() -> Mapping[str, AuthenticatorFactory]:
    """Ways to tell who holds a bearer token, by their name in ONCEWARD_AUTHENTICATORS."""
