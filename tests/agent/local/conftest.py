"""Tiny models, and a hub that is a folder, so that no test downloads anything."""

import json
import struct
from types import SimpleNamespace

import numpy as np
import pytest

WIDTH = 64
TOKENS = ["<|im_end|>", *map(chr, range(33, 127)), "Ġ", "Ċ", "ab"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for module in ("gguf", "huggingface_hub", "xllamacpp"):
        pytest.importorskip(module)
    monkeypatch.setenv("REFLECTORY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("REFLECTORY_LOCAL_THREADS", "1")
    monkeypatch.setenv("REFLECTORY_LOCAL_CONTEXT", "512")
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def stop_servers(cache):
    from reflectory.local.server import stop_all

    yield
    stop_all()


@pytest.fixture
def weights(tmp_path):
    """A folder laid out like a SmolLM2 repository, with random weights."""
    rng = np.random.default_rng(0)
    tensors = {name: rng.normal(size=shape) for name, shape in shapes(len(TOKENS)).items()}
    return write(tmp_path / "tiny", "llama", "Digits", TOKENS, tensors)


@pytest.fixture
def smollm3(tmp_path, monkeypatch):
    """Make a folder like SmolLM3's, of a model whose every reply is the given pieces: each token names the next."""
    monkeypatch.setenv("REFLECTORY_LOCAL_CONTEXT", "4096")

    def saying(*pieces):
        tokens = [*TOKENS, *(piece.replace(" ", "Ġ").replace("\n", "Ċ") for piece in pieces)]
        tensors = {name: np.full(shape, float(len(shape) == 1)) for name, shape in shapes(len(tokens)).items()}
        heard, said = tensors["model.embed_tokens"], tensors.setdefault("lm_head", np.zeros((len(tokens), WIDTH)))
        heard[: len(TOKENS), 0] = 1
        for place, token in enumerate([*range(len(TOKENS), len(tokens)), 0]):
            said[token, place] = heard[token, place + 1] = 1
        return write(tmp_path / "tiny3", "smollm3", "Split", tokens, tensors)

    return saying


def shapes(words):
    found = {"embed_tokens": (words, WIDTH), "norm": (WIDTH,)}
    found |= {f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    found |= {f"layers.0.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    found |= {f"layers.0.mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    return {f"model.{name}": shape for name, shape in found.items()}


def write(folder, architecture, splitter, tokens, tensors):
    folder.mkdir()
    files = {
        "config.json": {
            "model_type": architecture,
            "num_hidden_layers": 1,
            "max_position_embeddings": 4096,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_attention_heads": 1,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10_000,
            "tie_word_embeddings": "lm_head" not in tensors,
            "vocab_size": len(tokens),
            "bos_token_id": 0,
            "eos_token_id": 0,
        },
        "tokenizer.json": {
            "pre_tokenizer": {"pretokenizers": [{"type": splitter}, {"type": "ByteLevel"}]},
            "model": {"vocab": {token: number for number, token in enumerate(tokens)}, "merges": [["a", "b"]]},
            "added_tokens": [{"id": 0, "content": tokens[0], "special": True}],
        },
        "tokenizer_config.json": {"chat_template": "{% for m in messages %}{{ m.content }}\n{% endfor %}"},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    header, data = {}, b""
    for name, values in tensors.items():
        bfloat16 = (values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(bfloat16)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        data += bfloat16
    described = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(described)) + described + data)
    return folder


class Hub:
    """Serves `folder` as any repository. Downloading a file named in `failures` raises, once.

    `sizes` holds the sizes that it claims for files, where they are not the true ones.
    """

    def __init__(self, folder):
        self.folder, self.downloads, self.failures, self.sizes = folder, [], {}, {}

    def list_repo_files(self, repository):
        return sorted(file.name for file in self.folder.iterdir())

    def hf_hub_download(self, repository, file, dry_run=False):
        if dry_run:
            size = self.sizes.get(file, (self.folder / file).stat().st_size)
            return SimpleNamespace(file_size=size, will_download=file not in self.downloads)
        if file in self.failures:
            raise self.failures.pop(file)
        self.downloads.append(file)
        return str(self.folder / file)


@pytest.fixture(autouse=True)
def hub(cache, weights, monkeypatch):
    fake = Hub(weights)
    monkeypatch.setattr("reflectory.local.weights.hub", fake)
    return fake
