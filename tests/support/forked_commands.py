"""The `reflectory` command in a process of its own, without the seconds that a new one spends on imports."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def command(folder, *words, **environment):
    """Each is a fork of one server, which has no threads and has only imported the library."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["pytest", "reflectory.agent", "reflectory.cli", "langgraph.checkpoint.sqlite"])
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdout", "stderr")]
        process = forks.Process(target=_main, args=(folder, words, environment, streams), daemon=True)
        process.start()
        process.join(300)
        return subprocess.CompletedProcess(words, process.exitcode, *(path.read_text("utf-8") for path in streams))


def _main(folder, words, environment, streams):
    from reflectory.cli import main

    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["reflectory", *words]
    main()
