"""Downloads a SmolLM2 model and writes it as the 8-bit GGUF file that llama.cpp serves.

python to_gguf.py MODEL FILE, with the packages in requirements.txt
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import ml_dtypes  # noqa: F401 - teaches numpy the weights' type, bfloat16
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer, config, tokenizer):
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    # Position is encoded by rotating pairs of rows. The hub's files pair a head's two halves; llama.cpp, neighbours.
    paired = np.arange(head).reshape(2, -1).T.ravel()
    for source, stored in weights.items():
        name, values = names.get_name(source, try_suffixes=[".weight"]), stored.astype(np.float32)
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            values = np.concatenate([rows[paired] for rows in np.split(values, len(values) // head)])
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, EIGHT_BIT), raw_dtype=EIGHT_BIT)


def main(model, target):
    with TemporaryDirectory(dir=target.parent) as work:
        folder = Path(work)
        snapshot_download(
            model, local_dir=folder, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]
        )
        config = json.loads((folder / "config.json").read_bytes())
        writer = gguf.GGUFWriter(folder / target.name, "llama")
        add_shape(writer, config)
        add_vocabulary(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
        add_weights(writer, config, load_file(folder / "model.safetensors"))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        (folder / target.name).replace(target)  # only a whole file takes the name


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
