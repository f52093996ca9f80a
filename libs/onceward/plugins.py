"""Loads plugins and looks up what they offer."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass
from functools import partial
from importlib.metadata import Distribution, EntryPoint, entry_points, version
from typing import Any, TypeVar

import pluggy

from onceward import hooks
from onceward.errors import FailedPrecondition, InvalidArgument, OncewardError, suggestion

T = TypeVar("T")
Hook = Callable[..., Mapping[str, T]]

OWN = "onceward"
# For these, any exception is a verdict on the user's options or file, and no fault of the plugin.
_MAY_RAISE = (hooks.onceward_criteria, hooks.onceward_loaders)


@dataclass
class Plugin:
    name: str
    """Its distribution and entry point, as in `onceward:sql`."""
    origin: str = ""
    """Its distribution. One that was passed in has none."""
    version: str = ""
    excluded: bool = False
    """The allow-list leaves it out, so it was not imported."""
    error: OncewardError | None = None

    def fault(self, kind: str, what: str) -> FailedPrecondition:
        outside = self.origin not in ("", OWN)
        remedy = f" Fix or uninstall {self.origin}, or leave it out of ONCEWARD_PLUGINS."
        message = f"The plugin '{self.name}' {what.rstrip('.')}.{remedy * outside}"
        return FailedPrecondition(kind, message, details={"plugin": self.name})

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Puts the plugin's name to an exception that would otherwise be only a traceback."""
        try:
            yield
        except OncewardError:
            raise
        except pluggy.PluginValidationError as error:
            reason = " ".join(str(error).split())
            raise self.fault("plugin_incompatible", f"does not fit the hooks: {reason}") from error
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            raise self.fault("plugin_broken", f"is broken: {reason}") from error


class Plugins:
    """The installed plugins, then any that are passed in, each of which wins over earlier ones."""

    def __init__(
        self, allowed: Collection[str] | None = None, extra: Iterable[object] = ()
    ) -> None:
        self.manager = pluggy.PluginManager(hooks.GROUP)
        self.manager.add_hookspecs(hooks)
        self.found: dict[str, Plugin] = {}
        """By name, including those that failed to load or were left out."""
        described: dict[Distribution | None, tuple[str, str]] = {None: ("unknown", "")}
        for point in entry_points(group=hooks.GROUP):
            if point.dist and point.dist not in described:  # Each read parses the metadata anew.
                metadata = point.dist.metadata
                described[point.dist] = metadata["Name"], metadata["Version"]
            origin, release = described[point.dist]
            plugin = Plugin(f"{origin}:{point.name}", origin, release)
            plugin.excluded = not (origin == OWN or allowed is None or _among(origin, allowed))
            self._add(plugin, partial(_load, plugin, point))
        for number, given in enumerate(extra, 1):
            name = getattr(given, "__name__", type(given).__name__)
            self._add(Plugin(f"given-{number}:{name}"), partial(lambda each: each, given))

    def _add(self, plugin: Plugin, load: Callable[[], object]) -> None:
        self.found[plugin.name] = plugin
        if plugin.excluded:
            return
        try:
            with plugin.answering():
                self.manager.register(loaded := load(), plugin.name)
                self.manager.check_pending()
            if not self.manager.get_hookcallers(loaded):
                raise plugin.fault("plugin_broken", "has no function marked @onceward.hookimpl")
        except OncewardError as error:
            self.manager.unregister(name=plugin.name)
            plugin.error = error

    def offered(self, hook: Hook[T], **arguments: object) -> dict[str, T]:
        """Everything that plugins offer through a hook of `onceward.hooks`, by name."""
        for plugin in self.found.values():
            if plugin.error:
                raise plugin.error
        offers: dict[str, Any] = {}
        owners: dict[str, Plugin] = {}
        for plugin, ask in self._implementations(hook, arguments):
            for name, offer in ask().items():
                if name in owners and plugin.origin:
                    raise _clash(hook, name, owners[name], plugin)
                owners[name] = plugin
                offers[name] = partial(_make, plugin, hook, offer) if callable(offer) else offer
        return offers

    def get(self, hook: Hook[T], name: str, what: str) -> T:
        """One offer. `what` names its kind in the error, as in "model driver"."""
        offers = self.offered(hook)
        if name not in offers:
            excluded = sorted({each.origin for each in self.found.values() if each.excluded})
            raise InvalidArgument(
                "unknown_plugin",
                f"No plugin offers the {what} '{name}'.{suggestion(name, offers)} "
                f"Installed: {', '.join(sorted(offers)) or 'none'}."
                + f" ONCEWARD_PLUGINS leaves out {', '.join(excluded)}."
                * bool(excluded),
            )
        return offers[name]

    def for_url(self, hook: Hook[T], url: str, variable: str) -> T:
        """The offer that a URL's scheme names. What follows a `+` in it is the plugin's affair."""
        scheme = url.partition("://")[0].partition("+")[0].lower() if "://" in url else "no scheme"
        return self.get(hook, scheme, f"{variable} scheme")

    def survey(self) -> dict[str, dict[str, list[str]]]:
        """The names that each plugin offers, by hook. A fault is left in the plugin's `error`."""
        offers: dict[str, dict[str, list[str]]] = {name: {} for name in self.found}
        for hook in (hook for name, hook in vars(hooks).items() if name.startswith("onceward_")):
            owners: dict[str, Plugin] = {}
            for plugin, ask in self._implementations(hook, {}):
                try:
                    names = offers[plugin.name][hook.__name__] = sorted(ask())
                except OncewardError as error:
                    plugin.error = error
                    continue
                for name in names:
                    if (first := owners.setdefault(name, plugin)) is not plugin:
                        first.error = plugin.error = _clash(hook, name, first, plugin)
        return offers

    def _implementations(
        self, hook: Hook[T], arguments: Mapping[str, object]
    ) -> Iterator[tuple[Plugin, Callable[[], Mapping[str, T]]]]:
        """In the order of loading, whatever a plugin's `tryfirst` says."""
        caller = getattr(self.manager.hook, hook.__name__)
        functions = {each.plugin_name: each.function for each in caller.get_hookimpls()}
        for name, plugin in self.found.items():
            if name in functions:
                yield plugin, partial(_ask, plugin, hook, functions[name], arguments)


def _among(distribution: str, names: Collection[str]) -> bool:
    from packaging.utils import canonicalize_name

    return canonicalize_name(distribution) in map(canonicalize_name, names)


def _load(plugin: Plugin, point: EntryPoint) -> object:
    if point.dist and plugin.origin != OWN:
        from packaging.requirements import Requirement

        running = version(OWN)
        for needed in map(Requirement, point.dist.requires or ()):
            applies = needed.name.lower() == OWN and (not needed.marker or needed.marker.evaluate())
            if applies and not needed.specifier.contains(running, prereleases=True):
                reason = f"needs onceward{needed.specifier}, and this is {running}"
                raise plugin.fault("plugin_incompatible", reason)
    return point.load()


def _ask(
    plugin: Plugin, hook: Hook[T], function: Hook[T], arguments: Mapping[str, object]
) -> Mapping[str, T]:
    with plugin.answering():
        offers = function(**_wanted(function, arguments))
    if not (isinstance(offers, Mapping) and all(isinstance(name, str) for name in offers)):
        reason = f"is broken: {hook.__name__} must return a mapping from names to what it offers"
        raise plugin.fault("plugin_broken", reason)
    return offers


def _make(
    plugin: Plugin, hook: Hook[T], factory: Callable[..., Any], /, *first: Any, **added: Any
) -> Any:
    """Calls a factory. Arguments that later versions add are keywords, which it may ignore."""
    if hook in _MAY_RAISE:
        return factory(*first, **_wanted(factory, added))
    with plugin.answering():
        made = factory(*first, **_wanted(factory, added))
    opens = hook in (
        hooks.onceward_stores,
        hooks.onceward_coordinators,
        hooks.onceward_tool_sources,
    )
    return _opened(plugin, made) if opens else made


@asynccontextmanager
async def _opened(plugin: Plugin, opening: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    async with AsyncExitStack() as stack:
        with plugin.answering():
            opened = await stack.enter_async_context(opening)
        yield opened


def _wanted(function: Callable[..., Any], arguments: Mapping[str, object]) -> dict[str, object]:
    named = inspect.signature(function).parameters if arguments else ()
    return {name: value for name, value in arguments.items() if name in named}


def _clash(hook: Hook[T], name: str, first: Plugin, second: Plugin) -> FailedPrecondition:
    return FailedPrecondition(
        "plugin_clash",
        f"The plugins '{first.name}' and '{second.name}' both offer '{name}' through "
        f"{hook.__name__}. Uninstall one, or leave it out of ONCEWARD_PLUGINS.",
    )
