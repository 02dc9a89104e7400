"""Functions run in real processes, each a fork of one server that has only imported the library."""

import multiprocessing
import traceback

FORKS = multiprocessing.get_context("forkserver")
SECONDS = 120  # For a process that hangs. Nothing that works waits for this.


class Process:
    """Calls `function(*args)`, which has to be importable. Leaving the block kills it, if it still lives."""

    def __init__(self, function, *args):
        FORKS.set_forkserver_preload(
            [
                *("pytest", "reflectory.agent", "reflectory.cli", "reflectory.testing"),
                *("reflectory.checkpoints.sqlite", "reflectory.checkpoints.postgres"),
            ]
        )
        self._pipe, theirs = FORKS.Pipe(duplex=False)
        self._process = FORKS.Process(target=_main, args=(theirs, function, args))
        self._process.start()
        theirs.close()

    def result(self):
        """What it returned, or the exit code of a process that died."""
        assert self._pipe.poll(SECONDS), "The process hangs."
        try:
            value, failure = self._pipe.recv()
        except EOFError:
            self._process.join()
            return self._process.exitcode
        self._process.join(SECONDS)
        assert not failure, failure
        return value

    def kill(self):
        self._process.kill()
        self._process.join()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self._pipe.close()


def _main(pipe, function, args):
    try:
        pipe.send((function(*args), None))
    except Exception:
        pipe.send((None, traceback.format_exc()))
