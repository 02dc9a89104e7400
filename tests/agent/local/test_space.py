import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from reflectory import ReflectoryError
from reflectory.models import resolve_model

GB = 10**9
SMOLLM3 = {
    "num_hidden_layers": 36,
    "hidden_size": 2048,
    "intermediate_size": 11008,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "vocab_size": 128256,
}


@pytest.fixture(autouse=True)
def disk(tmp_path, monkeypatch):
    usage = SimpleNamespace(total=100 * GB, free=7 * GB)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: usage)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "downloads"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    return usage


@pytest.fixture
def large(hub):
    """The hub's model claims the size of SmolLM3."""
    config = hub.folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | SMOLLM3))
    hub.sizes["model.safetensors"] = 6_150_235_008


def test_a_disk_too_small_for_download_and_conversion_together_is_told_before_the_download(hub, large):
    with pytest.raises(ReflectoryError) as raised:
        resolve_model("local")
    for fact in ("SmolLM3-3B needs 6.2 GB for the download", "1.9 GB for the converted file", "has 7.0 GB free"):
        assert fact in str(raised.value)
    assert "Free 1.1 GB, set HF_HOME and REFLECTORY_CACHE" in str(raised.value)
    assert "model.safetensors" not in hub.downloads


def test_each_of_two_disks_needs_room_only_for_its_own_part(tmp_path, disk):
    from reflectory.local.space import Need, require_space

    if Path("/dev").stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("There is no second file system here.")
    needs = Need("this", 6 * GB, tmp_path, "HERE"), Need("that", 2 * GB, Path("/dev"), "THERE")
    require_space("model", *needs)
    disk.free = 5 * GB
    with pytest.raises(ReflectoryError, match="set HERE to"):
        require_space("model", *needs)


def test_what_is_downloaded_already_needs_no_room(hub):
    hub.sizes["model.safetensors"] = 8 * GB
    hub.downloads.append("model.safetensors")
    assert resolve_model("local")


def test_a_prepared_model_starts_on_a_full_disk(disk):
    resolve_model("local")
    disk.free = 0
    assert resolve_model("local")


def test_a_disk_that_reports_no_size_is_not_refused(disk):
    disk.total = disk.free = 0
    assert resolve_model("local")


def test_the_shards_of_a_gguf_download_count_together(hub):
    for number in (1, 2):
        (hub.folder / (name := f"m-Q4_0-0000{number}-of-00002.gguf")).write_bytes(b"GGUF")
        hub.sizes[name] = 4 * GB
    with pytest.raises(ReflectoryError, match=r"8\.0 GB for the download.*set HF_HOME to"):
        resolve_model("local:owner/m-GGUF")
    assert hub.downloads == []


def test_a_folder_is_not_converted_onto_a_full_disk(weights, disk):
    disk.free = 1000
    with pytest.raises(ReflectoryError, match=r"for the converted file.*set REFLECTORY_CACHE to"):
        resolve_model(f"local:{weights}")
