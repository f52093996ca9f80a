"""Loads plugins and looks up what they offer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from importlib.metadata import entry_points
from typing import TypeVar

import pluggy

from onceward import hooks
from onceward.errors import FailedPrecondition, InvalidArgument, suggestion

T = TypeVar("T")
Hook = Callable[[], Mapping[str, T]]


class Plugins:
    """The installed plugins, plus any that are passed in."""

    def __init__(
        self, allowed: Collection[str] | None = None, extra: Iterable[object] = ()
    ) -> None:
        self.manager = pluggy.PluginManager(hooks.GROUP)
        self.manager.add_hookspecs(hooks)
        for point in entry_points(group=hooks.GROUP):
            origin = point.dist.name if point.dist else point.name
            if allowed is None or origin == "onceward" or origin in allowed:
                self._register(f"{origin}:{point.name}", point.load)
        for plugin in extra:
            self.manager.register(plugin)

    def _register(self, name: str, load: Callable[[], object]) -> None:
        try:
            self.manager.register(load(), name)
            self.manager.check_pending()
        except Exception as error:
            raise _broken(name, error) from error

    def offered(self, hook: Hook[T]) -> dict[str, T]:
        """Everything that plugins offer through a hook of `onceward.hooks`, by name."""
        offers: dict[str, T] = {}
        owners: dict[str, str] = {}
        for implementation in getattr(self.manager.hook, hook.__name__).get_hookimpls():
            plugin = implementation.plugin_name
            try:
                offered = dict(implementation.function())
            except Exception as error:
                raise _broken(plugin, error) from error
            for name in offered.keys() & owners.keys():
                raise FailedPrecondition(
                    "plugin_clash",
                    f"The plugins '{owners[name]}' and '{plugin}' both offer '{name}' through "
                    f"{hook.__name__}. Uninstall one, or leave it out of ONCEWARD_PLUGINS.",
                )
            offers |= offered
            owners |= dict.fromkeys(offered, plugin)
        return offers

    def get(self, hook: Hook[T], name: str, what: str) -> T:
        """One offer. `what` names its kind in the error, as in "model driver"."""
        offers = self.offered(hook)
        if name not in offers:
            raise InvalidArgument(
                "unknown_plugin",
                f"No plugin offers the {what} '{name}'.{suggestion(name, offers)} "
                f"Installed: {', '.join(sorted(offers)) or 'none'}.",
            )
        return offers[name]


def _broken(plugin: str, error: Exception) -> FailedPrecondition:
    return FailedPrecondition(
        "plugin_broken",
        f"The plugin '{plugin}' is broken: {type(error).__name__}: {error}. "
        "Uninstall it, or leave it out of ONCEWARD_PLUGINS.",
    )
