import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from ledger_samples import recalled, record

from reflectory import Ledger, ReflectoryError, UsageError
from reflectory.ledger.learning import local_embeddings
from reflectory.ledger.learning.local_embeddings import LocalEmbeddings


@pytest.fixture
def hub(monkeypatch):
    """A hub that has nothing cached and cannot be reached."""
    import huggingface_hub

    def download(*_, **__):
        asked.append(1)
        raise OSError("no route to host")

    asked = []
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(local_embeddings, "_MODEL", local_embeddings._Model())
    return asked


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UsageError, match=r"pip install 'reflectory\[embeddings\]'"):
        Ledger(embeddings="local")


def test_without_the_network_recall_says_why_and_matches_words_and_does_not_try_at_every_run(hub):
    ledger = Ledger(embeddings="local")
    record(ledger, "insure a car", "form 7", proved=True)
    assert not hub
    with pytest.warns(UserWarning, match="Downloading the embedding model.*no route to host"):
        assert recalled(ledger, "insure my car") == ["form 7"]
    with pytest.raises(ReflectoryError, match="Check the network"):
        ledger.embeddings.embed_query("car")
    assert len(hub) == 1


def test_a_ledger_without_embeddings_loads_no_numpy():
    code = "import sys; from reflectory.ledger import Ledger; Ledger(); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_the_real_model_puts_like_texts_together_whatever_their_batch_and_length():
    model, template = LocalEmbeddings(), "Choose one of the labels below. " * 9_000
    texts = ["My card was stolen", "Someone took my credit card", "How do I bake bread?", "", "\ud800\0"]
    texts += [template + texts[0], template + texts[2]]
    matrix = np.array(model.embed_documents(texts))
    assert matrix.shape == (7, 384) and np.allclose(np.linalg.norm(matrix, axis=1), 1)
    assert matrix[0] @ matrix[1] > 0.7 > 0.2 > matrix[0] @ matrix[2] and matrix[5] @ matrix[6] < 0.99
    assert pickle.loads(pickle.dumps(model)).embed_query(texts[0]) == matrix[0].tolist()


@pytest.mark.slow
def test_once_on_disk_the_model_opens_no_connection_and_needs_no_torch():
    LocalEmbeddings().embed_query("Download it")
    code = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(3))
from reflectory.ledger import Ledger
Ledger(embeddings="local").embeddings.embed_query("car")
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "torch" not in sys.modules
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
