import json
import sys

import numpy as np
import pytest

from reflectory import ReflectoryError
from reflectory.models import resolve_model


@pytest.fixture
def prepare():
    from reflectory.local.weights import prepare

    return prepare


def test_a_repository_is_prepared_once_and_then_needs_no_hub(prepare, hub, cache):
    file = prepare("owner/tiny")
    assert file.is_relative_to(cache)
    assert file.read_bytes().startswith(b"GGUF")
    hub.folder = None
    assert prepare("owner/tiny") == file


@pytest.mark.parametrize(
    ("failure", "raised"), [(ConnectionError("reset"), ReflectoryError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_an_interrupted_download_is_finished_by_the_next_run(prepare, hub, cache, failure, raised):
    hub.failures["model.safetensors"] = failure
    with pytest.raises(raised):
        prepare("owner/tiny")
    assert not list(cache.rglob("*.gguf"))
    assert prepare("owner/tiny").is_file()


def test_an_interrupted_conversion_leaves_no_half_model(prepare, cache, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("gguf.quantize", interrupt)
        with pytest.raises(KeyboardInterrupt):
            prepare("owner/tiny")
    assert [file.name for file in cache.rglob("tiny.*")] == []
    assert prepare("owner/tiny").is_file()


def test_conversion_keeps_the_weights_and_pairs_the_rotated_rows(prepare, weights):
    import gguf

    stored = (weights / "model.safetensors").read_bytes()
    length = int.from_bytes(stored[:8], "little")
    header, data = json.loads(stored[8 : 8 + length]), stored[8 + length :]
    converted = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(prepare(str(weights))).tensors}

    def original(name):
        start, end = header[f"model.layers.0.self_attn.{name}_proj.weight"]["data_offsets"]
        return (np.frombuffer(data[start:end], "<u2").astype("<u4") << 16).view("<f4").reshape(64, 64)

    assert np.allclose(converted["blk.0.attn_v.weight"], original("v"), atol=0.05)
    assert np.allclose(converted["blk.0.attn_q.weight"][:4], original("q")[[0, 32, 1, 33]], atol=0.05)


def test_a_file_that_the_first_release_converted_is_still_used(prepare, hub, cache):
    (entry := cache / "models" / "SmolLM2-1.7B-Instruct-158eeeb22073").mkdir(parents=True)
    (file := entry / "SmolLM2-1.7B-Instruct.gguf").write_bytes(b"GGUF")
    (entry / "prepared.txt").write_text(str(file))
    assert prepare("HuggingFaceTB/SmolLM2-1.7B-Instruct") == file
    assert hub.downloads == []


def test_a_gguf_file_is_used_where_it_is(prepare, tmp_path, cache):
    (file := tmp_path / "my model.gguf").write_bytes(b"GGUF")
    assert prepare(str(file)) == file
    assert not cache.exists()


def test_of_a_gguf_repository_only_the_shards_of_one_quantization_are_downloaded(prepare, hub):
    shards = [f"m-Q4_K_M-0000{number}-of-00002.gguf" for number in (1, 2)]
    for name in (*shards, "m-F16.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf"):
        (hub.folder / name).write_bytes(b"GGUF")
    assert prepare("owner/m-GGUF").name == shards[0]
    assert hub.downloads == shards
    assert prepare("owner/m-GGUF/m-Q8_0.gguf").name == "m-Q8_0.gguf"


@pytest.mark.parametrize("architecture", ["gpt2", "smollm3"])  # The second is not SmolLM3 by its tokenizer.
def test_another_family_is_refused_before_its_weights_are_downloaded(prepare, hub, architecture):
    (hub.folder / "config.json").write_text(json.dumps({"model_type": architecture}))
    with pytest.raises(ReflectoryError, match=r"SmolLM2 family.*GGUF"):
        prepare("owner/other")
    assert "model.safetensors" not in hub.downloads


@pytest.mark.parametrize("kept", [0, 5, 100, -100])
def test_cut_weights_are_refused(prepare, weights, kept):
    file = weights / "model.safetensors"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ReflectoryError, match="Download them again"):
        prepare(str(weights))


def test_what_is_no_model_is_refused_with_the_next_move(prepare, tmp_path):
    (page := tmp_path / "model.gguf").write_text("<html>")
    for source, advice in {
        str(page): "is not a GGUF file",
        str(tmp_path / "missing.gguf"): "local:PATH.gguf",
        "owner/tiny/missing.gguf": "Leave the file out",
        str(tmp_path / "cache"): "no readable config",
    }.items():
        with pytest.raises(ReflectoryError, match=advice):
            prepare(source)


def test_a_cache_that_cannot_be_written_names_its_variable(prepare, cache):
    cache.write_text("a file in the folder's place")
    with pytest.raises(ReflectoryError, match="REFLECTORY_CACHE"):
        prepare("owner/tiny")


def test_a_missing_extra_names_the_command_that_installs_it(monkeypatch, hub):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ReflectoryError, match=r"pip install 'reflectory\[local\]'"):
        resolve_model("local")
    assert hub.downloads == []
