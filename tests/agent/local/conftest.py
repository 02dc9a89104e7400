"""A tiny model with random weights, and a hub that is a folder, so that no test downloads anything."""

import json
import struct

import numpy as np
import pytest

WIDTH = 64


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for module in ("gguf", "huggingface_hub", "xllamacpp"):
        pytest.importorskip(module)
    monkeypatch.setenv("REFLECTORY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("REFLECTORY_LOCAL_THREADS", "1")
    monkeypatch.setenv("REFLECTORY_LOCAL_CONTEXT", "512")
    return tmp_path / "cache"


@pytest.fixture
def weights(tmp_path):
    """A folder laid out like a SmolLM2 repository."""
    folder = tmp_path / "tiny"
    folder.mkdir()
    tokens = ["<|end|>", *map(chr, range(33, 127)), "Ġ", "Ċ", "ab"]
    splitters = [{"type": "Digits"}, {"type": "ByteLevel"}]
    files = {
        "config.json": {
            "model_type": "llama",
            "num_hidden_layers": 1,
            "max_position_embeddings": 512,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_attention_heads": 1,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10_000,
            "vocab_size": len(tokens),
            "bos_token_id": 0,
            "eos_token_id": 0,
        },
        "tokenizer.json": {
            "pre_tokenizer": {"pretokenizers": splitters},
            "model": {"vocab": {token: number for number, token in enumerate(tokens)}, "merges": [["a", "b"]]},
            "added_tokens": [{"id": 0, "content": tokens[0], "special": True}],
        },
        "tokenizer_config.json": {"chat_template": "{% for m in messages %}{{ m.content }}\n{% endfor %}"},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    shapes = {"embed_tokens": (len(tokens), WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    rng, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        bfloat16 = (rng.normal(size=shape).astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(bfloat16)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += bfloat16
    described = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(described)) + described + data)
    return folder


class Hub:
    """Serves `folder` as any repository. Downloading a file named in `failures` raises, once."""

    def __init__(self, folder):
        self.folder, self.downloads, self.failures = folder, [], {}

    def list_repo_files(self, repository):
        return sorted(file.name for file in self.folder.iterdir())

    def hf_hub_download(self, repository, file):
        if file in self.failures:
            raise self.failures.pop(file)
        self.downloads.append(file)
        return str(self.folder / file)


@pytest.fixture(autouse=True)
def hub(cache, weights, monkeypatch):
    fake = Hub(weights)
    monkeypatch.setattr("reflectory.local.weights.hub", fake)
    return fake
