"""Running Python in a child process, inside bubblewrap or, on request, without it."""

import contextlib
import functools
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from subprocess import Popen, TimeoutExpired

from reflectory.ledger.errors import UsageError

FILE_BYTES = 64 * 2**20

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives", "/nix/store")
_ENVIRONMENT = {"PATH": os.defpath, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1"}
_OPT_OUT = "or pass sandbox=False to run the model's code in a plain subprocess, with your own files and network."
_PROBE_SECONDS = 30


def run_python(source: str, stdin: str, *, wrapper: Sequence[str], seconds: float) -> tuple[str, bool]:
    """Run `source` with an empty environment in an empty folder, then end its whole process group.

    Returns what it printed, errors included, and whether it ran out of time.
    """
    with (
        tempfile.TemporaryDirectory(prefix="reflectory-", ignore_cleanup_errors=True) as folder,
        # Files, not pipes: a child that outlives its parent would hold a pipe open.
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
    ):
        given.write(stdin.encode())
        given.seek(0)
        inherited = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
        command, env = [*wrapper, sys.executable, "-s", "-P", "-B", "-c", source], _ENVIRONMENT | inherited
        try:
            process = Popen(command, stdin=given, stdout=out, stderr=out, cwd=folder, env=env, start_new_session=True)
        except OSError as error:
            return str(error), False
        try:
            with contextlib.suppress(TimeoutExpired):
                process.wait(seconds)
            timed_out = process.returncode is None
        finally:
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        out.seek(0)
        return out.read(FILE_BYTES).decode(errors="replace"), timed_out


def bubblewrap() -> tuple[str, ...]:
    """The command that wraps Python in a sandbox, once a probe has shown that it works here."""
    if (program := shutil.which("bwrap")) is None:
        cause = "python_tests runs model-written code in bubblewrap, and bwrap is not on PATH."
        raise UsageError(f"{cause} Install it (Linux: apt install bubblewrap), {_OPT_OUT}")
    return _probed(program)


@functools.cache
def _probed(program: str) -> tuple[str, ...]:
    # Versions before 0.7 have no --size, and some containers may not mount /proc.
    with tempfile.NamedTemporaryFile() as outside:
        probe = f"import os; print('' if os.path.exists({outside.name!r}) else 'hidden')"
        for sized, proc in ((True, True), (True, False), (False, True), (False, False)):
            wrapper = _command(program, sized=sized, proc=proc)
            printed, timed_out = run_python(probe, "", wrapper=wrapper, seconds=_PROBE_SECONDS)
            if "hidden" in printed.splitlines():
                return wrapper
            if timed_out:
                break
    cause = printed[:500].strip() or "it did not hide this machine's files"
    raise UsageError(f"bubblewrap does not work here ({cause}). Allow unprivileged user namespaces, {_OPT_OUT}")


def _command(program: str, *, sized: bool, proc: bool) -> tuple[str, ...]:
    size = ["--size", str(FILE_BYTES)] if sized else []
    command = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev"]
    command += [*size, "--tmpfs", "/tmp", *size, "--tmpfs", "/dev/shm", *(["--proc", "/proc"] if proc else [])]
    for path in _visible_paths():
        command += ["--ro-bind-try", path, path]
    readonly = ["/dev", "/", *(["/proc"] if proc else [])]
    return (*command, *(word for path in readonly for word in ("--remount-ro", path)), "--chdir", "/tmp", "--")


def _visible_paths() -> list[str]:
    """The system's programs and this Python. Not a whole prefix, which may be a project or a home folder."""
    executable = Path(sys.executable)
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), executable.resolve().parent.parent}
    while executable.is_symlink():
        executable = Path(os.path.normpath(executable.parent / executable.readlink()))
        prefixes.add(executable.parent.parent)
    own = {prefix / part for prefix in prefixes for part in ("bin", "lib", "lib64", "pyvenv.cfg")}
    return [*_SYSTEM, *sorted(str(path) for path in own if not any(map(path.is_relative_to, _SYSTEM)))]
