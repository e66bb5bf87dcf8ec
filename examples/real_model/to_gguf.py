"""Download a SmolLM2 chat model and write it as a Q8_0 GGUF file for llama-server.

usage: python to_gguf.py 135M out.gguf      needs: pip install gguf huggingface_hub
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

size, out = sys.argv[1:]
files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
paths = [hf_hub_download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", name) for name in files]
src = Path(paths[0]).parent
cfg, tok, tok_cfg = (json.loads((src / name).read_bytes()) for name in files[:3])
heads, kv_heads = cfg["num_attention_heads"], cfg["num_key_value_heads"]

w = gguf.GGUFWriter(out, "llama")
w.add_name(f"SmolLM2-{size}-Instruct")
w.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
w.add_block_count(cfg["num_hidden_layers"])
w.add_context_length(cfg["max_position_embeddings"])
w.add_embedding_length(cfg["hidden_size"])
w.add_feed_forward_length(cfg["intermediate_size"])
w.add_head_count(heads)
w.add_head_count_kv(kv_heads)
w.add_rope_freq_base(cfg["rope_theta"])
w.add_layer_norm_rms_eps(cfg["rms_norm_eps"])

vocab = sorted(tok["model"]["vocab"], key=tok["model"]["vocab"].get)
special = {t["content"] for t in tok["added_tokens"]}
w.add_tokenizer_model("gpt2")
w.add_tokenizer_pre("smollm")
w.add_token_list(vocab)
w.add_token_types(
    [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in vocab]
)
w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tok["model"]["merges"]])
w.add_bos_token_id(cfg["bos_token_id"])
w.add_eos_token_id(cfg["eos_token_id"])
w.add_add_bos_token(False)
w.add_chat_template(tok_cfg["chat_template"])

# safetensors: 8 bytes of header length, a JSON header, then raw data. NumPy has no bfloat16,
# but a bfloat16 is the upper half of a float32.
raw = np.memmap(src / "model.safetensors", mode="r")
start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
index = json.loads(raw[8:start].tobytes())
index.pop("__metadata__", None)
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, cfg["num_hidden_layers"])
q8 = gguf.GGMLQuantizationType.Q8_0
for name, info in index.items():
    assert info["dtype"] == "BF16", name
    lo, hi = info["data_offsets"]
    halves = np.asarray(raw[start + lo : start + hi]).view("<u2")
    t = (halves.astype("<u4") << 16).view("<f4").reshape(info["shape"])
    n = {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2])
    if n:  # llama.cpp rotates adjacent rows of a head; the checkpoint pairs its two halves
        t = t.reshape(n, 2, -1, t.shape[1]).swapaxes(1, 2).reshape(t.shape)
    target = names.get_name(name, try_suffixes=(".weight",))
    if t.ndim == 1:
        w.add_tensor(target, t)
    else:
        w.add_tensor(target, gguf.quantize(t, q8), raw_dtype=q8)

w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
