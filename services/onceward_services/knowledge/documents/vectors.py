"""Embeds queries and passages, and checks what an embedder returns."""

from collections.abc import Sequence

import numpy as np

from onceward.documents import Embedder
from onceward.errors import OncewardError
from onceward.stores.documents import Prepared
from onceward_services.knowledge.documents.encoding import VECTOR_TYPE
from onceward_services.knowledge.postings import Array

_TEXTS_PER_CALL = 64


async def unit_vectors(embedder: Embedder, texts: Sequence[str]) -> Array:
    try:
        batches = [
            np.asarray(await embedder.embed(texts[at : at + _TEXTS_PER_CALL]), np.float32)
            for at in range(0, len(texts), _TEXTS_PER_CALL)
        ]
        vectors: Array = np.concatenate(batches)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise ValueError("it did not return one finite vector for each text")
    except OncewardError:
        raise
    except Exception as error:
        raise OncewardError(
            "embedder_failed", f"The embedder for {embedder.model} failed: {error}."
        ) from error
    unit: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit


async def with_vectors(embedder: Embedder, documents: Sequence[Prepared]) -> list[Prepared]:
    texts = [
        f"{document.title}\n{passage}".strip() or document.id
        for document in documents
        for passage in document.passages
    ]
    vectors = (await unit_vectors(embedder, texts)).astype(VECTOR_TYPE)
    parts = np.split(
        vectors, np.cumsum([len(document.passages) for document in documents[:-1]], dtype=int)
    )
    return [
        document._replace(vectors=part.tobytes())
        for document, part in zip(documents, parts, strict=True)
    ]
