"""Run llama.cpp's OpenAI-compatible server inside this process: one for each model, until the process ends."""

import atexit
import os
import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xllamacpp

from reflectory.ledger.errors import UsageError
from reflectory.local.convert import current_template
from reflectory.local.errors import LocalModelError

_CONTEXT_TOKENS = 8192
_SLOTS = 4
REPLY_TOKENS = 2048  # A small model can repeat itself until the context is full.
_MOST_THREADS = 8  # Generation is bound by memory long before it runs out of cores.


@dataclass(frozen=True)
class Endpoint:
    """Where a running server listens, and the random key that keeps this machine's other users out."""

    base_url: str
    api_key: str = field(repr=False)


_lock = threading.Lock()
_running: dict[Path, tuple[Any, Endpoint]] = {}


def serve(weights: Path) -> Endpoint:
    """The endpoint of this process's server for a GGUF file, which is started if need be."""
    with _lock:
        if (key := weights.resolve()) not in _running:
            _running[key] = _start(weights)
        return _running[key][1]


@atexit.register
def stop_all() -> None:
    """Stop every server and free its memory. A server stops when the last reference to it goes."""
    with _lock:
        _running.clear()


def _start(weights: Path) -> tuple[Any, Endpoint]:
    api_key = secrets.token_urlsafe(24)
    params = parameters(weights)
    params.api_keys = [api_key]
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise LocalModelError(
            f"llama.cpp cannot load {weights} ({error}). If the file is damaged, delete it and run again; "
            "if memory is short, use a smaller model or lower REFLECTORY_LOCAL_CONTEXT."
        ) from error
    return server, Endpoint(f"{server.listening_address}/v1", api_key)


def parameters(weights: Path) -> Any:
    """llama.cpp's settings for serving a GGUF file."""
    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.chat_template = current_template(weights)
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.ui = False
    params.verbosity = 0
    params.warmup = False
    params.n_ctx = _setting("REFLECTORY_LOCAL_CONTEXT", _CONTEXT_TOKENS)
    params.n_parallel = _SLOTS
    params.kv_unified = True  # The slots share the context, so that one long prompt may use all of it.
    params.cache_ram_mib = 512
    params.n_predict = REPLY_TOKENS
    params.sampling.temp = 0.0  # The likeliest answer first. A resample asks for variety itself.
    threads = _setting("REFLECTORY_LOCAL_THREADS", min(_usable_cores(), _MOST_THREADS))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    return params


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _setting(variable: str, default: int) -> int:
    value = os.environ.get(variable, "").strip() or str(default)
    if not (value.isdecimal() and len(value) < 8 and int(value) > 0):
        raise UsageError(f"{variable} is {value[:40]!r}. Set it to a whole number above 0, or unset it for {default}.")
    return int(value)
