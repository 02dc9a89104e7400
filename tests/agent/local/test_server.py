import asyncio
import gc
import subprocess
import sys
from urllib.parse import urlsplit

import openai
import pytest

from reflectory import ReflectoryError
from reflectory.models import resolve_model


def test_one_server_on_loopback_answers_only_to_its_key():
    model, again = resolve_model("local:owner/tiny"), resolve_model("local:owner/tiny")
    assert model.openai_api_base == again.openai_api_base
    assert model.openai_api_base.startswith("http://127.0.0.1:")
    assert model.invoke("Hello", max_tokens=2).usage_metadata["input_tokens"] > 0
    with pytest.raises(openai.AuthenticationError):
        model.root_client.with_options(api_key="wrong").chat.completions.create(model="tiny", messages=[])


def test_a_model_that_is_dropped_leaves_no_socket_open(recwarn):
    model = resolve_model("local:owner/tiny")
    peer = f"raddr=('127.0.0.1', {urlsplit(model.openai_api_base).port})"
    model.invoke("Hello", max_tokens=2)
    for _ in range(2):  # A socket that was kept would belong to the first event loop.
        asyncio.run(model.ainvoke("Hello", max_tokens=2))
    del model
    gc.collect()
    assert [each.message for each in recwarn if peer in str(each.message)] == []


def test_a_damaged_gguf_file_is_named(tmp_path):
    (file := tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    with pytest.raises(ReflectoryError, match=r"cannot load .*cut\.gguf"):
        resolve_model(f"local:{file}")


@pytest.mark.parametrize("value", ["0", "many", "-1"])
def test_a_nonsensical_thread_count_is_refused(monkeypatch, value):
    monkeypatch.setenv("REFLECTORY_LOCAL_THREADS", value)
    with pytest.raises(ReflectoryError, match=f"REFLECTORY_LOCAL_THREADS is '{value}'"):
        resolve_model("local:owner/tiny")


@pytest.mark.slow
def test_a_process_that_used_the_model_is_quiet_and_exits_cleanly(weights):
    resolve_model(f"local:{weights}")
    script = "import sys; from reflectory.models import *; resolve_model(sys.argv[1]).invoke('Hi', max_tokens=2)"
    ended = subprocess.run([sys.executable, "-c", script, f"local:{weights}"], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")


def test_a_small_file_is_marked_so_that_retries_suit_it(monkeypatch):
    assert resolve_model("local:owner/tiny").metadata["reflectory_small"] is True
    monkeypatch.setattr("reflectory.local._SMALL_BYTES", 100)
    assert resolve_model("local:owner/tiny").metadata["reflectory_small"] is False
