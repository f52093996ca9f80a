# /// script
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Downloads SmolLM2-135M-Instruct and writes it as an 8-bit GGUF file: convert.py OUT."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  It teaches numpy to read bfloat16.
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer, config, tokenizer):
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(ids))]
    )
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_tensors(writer, config, tensors):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in tensors.items():
        tensor = stored.astype(np.float32)
        if heads := rotated.get(name.split(".")[-2]):
            # llama.cpp wants the pairs of its rotary embedding side by side.
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2)
            tensor = tensor.reshape(stored.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 2:
            writer.add_tensor(renamed, gguf.quants.quantize(tensor, EIGHT_BIT), raw_dtype=EIGHT_BIT)
        else:
            writer.add_tensor(renamed, tensor)


def main(out):
    source = Path(snapshot_download(MODEL, allow_patterns=FILES))
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(out, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
    add_tensors(writer, config, load_file(source / "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
