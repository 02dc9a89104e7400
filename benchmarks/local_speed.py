"""How fast the local model reads a prompt and writes a reply, under other settings, files and builds of llama.cpp.

    python benchmarks/local_speed.py [ARM ...] [--threads 1] [--rounds 3] [--prompt 512] [--reply 32]

An arm is one of the settings below, a GGUF file, or the path of a `llama-server` program. Each is compared with
"local" as it ships. The arms take turns, one process at a time, and each figure is the median of the rounds. On a busy
machine, use one thread and read the CPU columns: several threads spin while they wait for each other. It needs Linux.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xllamacpp

from reflectory.local import DEFAULT_REPOSITORY
from reflectory.local.server import parameters
from reflectory.local.weights import prepare

FLASH = xllamacpp.llama_flash_attn_type
SETTINGS: dict[str, dict[str, Any]] = {
    "shipped": {},
    "flash-on": {"flash_attn_type": FLASH.LLAMA_FLASH_ATTN_TYPE_ENABLED},
    "flash-off": {"flash_attn_type": FLASH.LLAMA_FLASH_ATTN_TYPE_DISABLED},
    "ubatch-64": {"n_ubatch": 64},
    "ubatch-128": {"n_ubatch": 128},
    "ubatch-512": {"n_ubatch": 512},
    "no-repack": {"no_extra_bufts": True},
}
COLUMNS = ("prompt tok/s", "a CPU second", "reply tok/s", "a CPU second", "peak GB", "unshared GB")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def served(arm: str, weights: Path) -> Iterator[tuple[str, int]]:
    """The address and the process id of an arm's server."""
    params = parameters(Path(arm) if arm.endswith(".gguf") else weights)
    if arm in SETTINGS or arm.endswith(".gguf"):
        for name, value in SETTINGS.get(arm, {}).items():
            setattr(params, name, value)
        server = xllamacpp.Server(params)
        yield server.listening_address, os.getpid()
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    threads = str(params.cpuparams.n_threads)
    command = [arm, "-m", str(weights), "-c", str(params.n_ctx), "-t", threads, "--port", str(port), "--log-disable"]
    with subprocess.Popen(command, env=os.environ | {"MKL_NUM_THREADS": threads}) as process:
        try:
            while not is_ready(address := f"http://127.0.0.1:{port}"):
                if process.poll() is not None:
                    raise SystemExit(f"{arm} ended with status {process.returncode}. Run it alone to see why.")
                time.sleep(0.2)
            yield address, process.pid
        finally:
            process.terminate()


def is_ready(address: str) -> bool:
    try:
        DIRECT.open(f"{address}/health", timeout=5).close()
    except OSError:
        return False
    return True


def clocks(pid: int) -> tuple[float, float]:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return time.perf_counter(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(arm: str, weights: Path, prompt: int, reply: int) -> list[float]:
    """One row of COLUMNS. The reply follows the same prompt, which the server has cached by then."""
    with served(arm, weights) as (address, pid):

        def rates(tokens: range, predict: int, counted: str) -> list[float]:
            body = json.dumps({"prompt": list(tokens), "n_predict": predict, "ignore_eos": True, "temperature": 0})
            before = clocks(pid)
            with DIRECT.open(f"{address}/completion", body.encode()) as response:
                count = json.load(response)["timings"][counted]
            return [count / (end - start) for start, end in zip(before, clocks(pid), strict=True)]

        rates(range(900, 908), 2, "prompt_n")  # Brings the weights into memory.
        tokens = range(1000, 1000 + prompt)
        speeds = rates(tokens, 1, "prompt_n") + rates(tokens, reply, "predicted_n")
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return speeds + [int(status[name].split()[0]) * 1024 / 1e9 for name in ("VmHWM", "RssAnon")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arms", nargs="*", metavar="ARM", help=", ".join(SETTINGS))
    parser.add_argument("--model", default=DEFAULT_REPOSITORY, help='what follows "local:"')
    for name, default in {"threads": 1, "rounds": 3, "prompt": 512, "reply": 32}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    if unknown := [arm for arm in given.arms if arm not in SETTINGS and not os.path.isfile(arm)]:
        parser.error(f"{unknown[0]} is neither a file nor one of {', '.join(SETTINGS)}")
    os.environ["REFLECTORY_LOCAL_THREADS"] = str(given.threads)
    weights = prepare(given.model)
    rows: dict[str, list[list[float]]] = {arm: [] for arm in ("shipped", *given.arms)}
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for _ in range(given.rounds):
            for arm, rounds in rows.items():
                rounds.append(pool.submit(measure, arm, weights, given.prompt, given.reply).result())
    print(f"{'':24}", *(f"{column:>13}" for column in COLUMNS), "  prompt tokens a CPU second, by round")
    for arm, rounds in rows.items():
        medians = (f"{statistics.median(column):13.1f}" for column in zip(*rounds, strict=True))
        print(f"{Path(arm).name:24}", *medians, " ", *(f"{row[1]:.1f}" for row in rounds))


if __name__ == "__main__":
    main()
