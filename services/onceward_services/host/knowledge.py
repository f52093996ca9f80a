"""Wires the knowledge service."""

from functools import cache

from onceward import hooks
from onceward_services.host.embedders import embedders
from onceward_services.host.host import Host
from onceward_services.knowledge.documents.catalog import Catalog
from onceward_services.knowledge.documents.ingest import Ingesting
from onceward_services.knowledge.documents.library import Library
from onceward_services.knowledge.documents.reading import Reading
from onceward_services.knowledge.documents.search import Searching
from onceward_services.knowledge.service import Knowledge


async def start(host: Host) -> Knowledge:
    store = await host.store()
    library = Library(
        store.documents,
        await embedders(host),
        cache(lambda: host.plugins.offered(hooks.onceward_loaders)),
        host.settings.reference_ttl,
    )
    return Knowledge(
        Searching(library),
        Reading(library),
        Ingesting(library),
        Catalog(library),
    )
