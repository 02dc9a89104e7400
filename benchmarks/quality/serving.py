"""The options that name a model and its server, and the relay that they give."""

import argparse
import os
import re
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks.quality.relay import Relay, relaying
from benchmarks.quality.replies import Replies
from reflectory.local import DEFAULT_REPOSITORY


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT_REPOSITORY, help="its name on the server, or its repository")
    parser.add_argument("--cache", type=Path, default=Path("~/.cache/reflectory/benchmarks"))


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base-url", help="a server, with its key in REFLECTORY_API_KEY; else the local model runs")
    marks = {"dest": "local", "action": "store_const", "default": ""}
    parser.add_argument("--llama-cpp", const="llama.cpp", help="mark the server as llama.cpp", **marks)
    parser.add_argument("--as-local", const="small", help="mark it as a small model on llama.cpp", **marks)
    parser.add_argument("--pause-file", type=Path, help="make no new request while this file exists")


def folder_of(options: argparse.Namespace) -> Path:
    return options.cache.expanduser() / re.sub(r"[^\w.-]", "_", options.model)


def relay_for(options: argparse.Namespace) -> AbstractContextManager[Relay]:
    key = os.environ.get("REFLECTORY_API_KEY") or os.environ.get("OPENAI_API_KEY") or "no-key"
    if not (url := options.base_url):
        from reflectory.local import server, weights

        endpoint = server.serve(weights.prepare(options.model))
        url, key = endpoint.base_url, endpoint.api_key
    replies = Replies(url, key, folder_of(options) / "replies", options.pause_file)
    return relaying(replies, options.model, options.local or ("" if options.base_url else "llama.cpp"))
