"""Finds embedders by name. A request can only choose among those that the operator set up."""

from collections.abc import Callable
from functools import cache

from onceward import hooks
from onceward.documents import Embedder
from onceward.errors import InvalidArgument, suggestion
from onceward_services.host.host import Host
from onceward_services.host.specs import loaded_spec


async def embedders(host: Host) -> Callable[[str], Embedder]:
    loaded = await loaded_spec(host)

    @cache
    def find(name: str) -> Embedder:
        offered = host.plugins.offered(hooks.onceward_embedders)
        if configured := loaded.spec.embedders.get(name):
            factory = host.plugins.get(hooks.onceward_embedders, configured.type, "embedder")
            return factory(configured.options, loaded.folder)
        if name in offered:
            return offered[name]({}, loaded.folder)
        known = sorted({*offered, *loaded.spec.embedders})
        raise InvalidArgument(
            "unknown_embedder",
            f"There is no embedder '{name}'.{suggestion(name, known)} Known: {', '.join(known)}. "
            "Others are set up under `embedders` in the spec.",
        )

    return find
