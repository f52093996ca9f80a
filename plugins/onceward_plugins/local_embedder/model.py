"""Runs a mean-pooled sentence model, from Hugging Face or from a folder."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

from onceward.errors import FailedPrecondition
from onceward.spec.base import SpecModel
from onceward.spec.options import read_options

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 512


class Options(SpecModel):
    model: str = DEFAULT_MODEL


class LocalEmbedder:
    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        self.model = read_options(Options, options).model
        self._folder = folder / self.model
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        return await asyncio.to_thread(lambda: [self._embed(text) for text in texts])

    def _embed(self, text: str) -> Any:
        """One text at a time: on a processor, padding costs more than batching saves."""
        with self._loading:
            tokenizer, session = self._loaded = self._loaded or self._load()
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        wanted = {each.name: inputs[each.name] for each in session.get_inputs()}
        return session.run(None, wanted)[0][0].mean(axis=0)

    def _load(self) -> tuple[Any, Any]:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin, and take the processor from the search that follows.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
            tokenizer.truncation, tokenizer.padding = Truncation(max_length=_MAX_TOKENS), None
            weights = self._file("onnx/model.onnx")
            session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            return tokenizer.compile(), session
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise FailedPrecondition(
                "embedder_failed",
                f"Cannot load the model {self.model}: {cause}. It must be on Hugging Face, or be "
                "a folder with tokenizer.json and onnx/model.onnx.",
            ) from error

    def _file(self, name: str) -> str:
        """A file that was downloaded once is used as it is, so the model never shifts."""
        if self._folder.is_dir():
            return str(self._folder / name)
        cached = huggingface_hub.try_to_load_from_cache(self.model, name)
        return (
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(self.model, name)
        )
