"""What lessons derive from: how far it is trusted, and whether it has changed."""

from collections import defaultdict
from collections.abc import Iterable

from onceward.api.common.v1.identity_pb2 import Identity
from onceward.api.knowledge.v1.provenance_pb2 import Provenance
from onceward.stores.documents import DocumentStore
from onceward.stores.learning import LearningRepository
from onceward_services.knowledge.learning import lifecycle

DOCUMENT, LESSON = "document:", "lesson:"


async def document_revisions(
    documents: DocumentStore, tenant: str, names: Iterable[str]
) -> dict[str, str]:
    """For each source that names a document, its revision now, or nothing if it is gone."""
    revisions = {name: "" for name in names if name.startswith(DOCUMENT)}
    wanted = defaultdict(list)
    for name in revisions:
        base_name, _, document_id = name.removeprefix(DOCUMENT).partition("/")
        wanted[base_name].append(document_id)
    for base in await documents.bases(tenant, list(wanted)) if wanted else ():
        for document_id, version in (await documents.versions(base.id, wanted[base.name])).items():
            revisions[f"{DOCUMENT}{base.name}/{document_id}"] = version.revision
    return revisions


def inherit(repo: LearningRepository, caller: Identity, provenance: Provenance) -> None:
    """Stamps the lessons among the sources, and takes on the lowest trust among them."""
    for source in provenance.sources:
        if source.name.startswith(LESSON):
            parent = lifecycle.find(repo, caller, source.name.removeprefix(LESSON))
            source.digest = parent.digest
            if not parent.provenance.confirmed_by:
                provenance.origin = max(provenance.origin, parent.provenance.origin)


def stamp(provenance: Provenance, revisions: dict[str, str]) -> None:
    for source in provenance.sources:
        source.digest = revisions.get(source.name, source.digest)


def changed_source(provenance: Provenance, digests: dict[str, str]) -> str | None:
    for source in provenance.sources:
        if digests.get(source.name, source.digest) != source.digest:
            return source.name
    return None
