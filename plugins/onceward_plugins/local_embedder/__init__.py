"""The embedder `local`: an ONNX model on this machine's processor."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onceward.errors import needs_extra
from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.documents import Embedder, EmbedderFactory


@hookimpl
def onceward_embedders() -> Mapping[str, EmbedderFactory]:
    return {"local": open_embedder}


def open_embedder(options: Mapping[str, Any], folder: Path) -> Embedder:
    with needs_extra("embeddings"):
        from onceward_plugins.local_embedder.model import LocalEmbedder
    return LocalEmbedder(options, folder)
