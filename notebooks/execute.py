"""Run the notebooks in a real kernel of this Python, and save their outputs in place.

    python notebooks/execute.py                 # all of them
    python notebooks/execute.py 01 tools        # those whose names hold these words
    python notebooks/execute.py --check 01      # run it, and save nothing

They use the model that REFLECTORY_MODEL names, or the local one.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

FOLDER = Path(__file__).resolve().parent
CELL_SECONDS = 1800  # The first call of the local model downloads and converts it.
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
_PROGRESS_BAR = re.compile(r"^.*\d%\|.*\|.*\n?", re.MULTILINE)
_OF_THIS_MACHINE = re.compile(
    r"(?<![\w/.<])/(?:home|Users|root|tmp|var|private|work|opt|usr|mnt)/[\w.-]+"
    r"|\b[A-Z]:\\Users\\|\b(?:127\.0\.0\.1|localhost):\d+"
)
_TOKENS_SPENT = re.compile(r"\b[1-9][\d,]* tokens")


def chosen(words: list[str]) -> list[Path]:
    every = sorted(FOLDER.glob("*.ipynb"))
    for word in words:
        if not any(Path(word).name in path.name for path in every):
            sys.exit(f"No notebook is named like {word!r}. There are: {', '.join(path.stem for path in every)}.")
    return [path for path in every if not words or any(Path(word).name in path.name for word in words)]


def execute(notebook: nbformat.NotebookNode) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sockets = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{folder}/kernel"}
        # With no folder to look in, the only kernel is the one of the running Python.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **sockets)
        client = NotebookClient(notebook, km=manager, timeout=CELL_SECONDS, record_timing=False, coalesce_streams=True)
        if (examples := FOLDER.parent / "examples").exists():
            shutil.copytree(examples, Path(folder, "examples"))
        Path(folder, "notebooks").mkdir()
        client.execute(cwd=f"{folder}/notebooks", cleanup_kc=True)


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Drop what only tells of this run: warnings, progress bars, emptied live views and metadata."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata = {}
        if cell.cell_type != "code":
            continue
        for output in cell.outputs:
            if output.output_type == "stream":
                output.text = _PROGRESS_BAR.sub("", output.text) if output.name == "stdout" else ""
            elif "application/vnd.jupyter.widget-view+json" in output.get("data", {}):
                output.data = {}
        cell.outputs = [output for output in cell.outputs if any(text.strip() for text in _texts(output))]


def objection(notebook: nbformat.NotebookNode, *, saving: bool) -> str | None:
    shown = "\n".join(text for cell in notebook.cells for output in cell.get("outputs", ()) for text in _texts(output))
    # A run reports a dead server in its result and does not raise, so the cells would all pass.
    if any("REFLECTORY_MODEL" in cell.source for cell in notebook.cells) and not _TOKENS_SPENT.search(shown):
        return "no model call was answered. Check REFLECTORY_MODEL and its server."
    if saving and (found := _OF_THIS_MACHINE.search(shown)):
        return f"an output shows {found[0]!r}, which belongs to this machine. Change that cell."
    return None


def _texts(output: nbformat.NotebookNode) -> list[str]:
    return [output.get("text", ""), *map(str, output.get("data", {}).values())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a part of a notebook's name")
    parser.add_argument("--check", action="store_true", help="run the notebooks but save nothing")
    arguments = parser.parse_args()
    failures = 0
    for path in chosen(arguments.names):
        notebook = nbformat.read(path, as_version=4)
        try:
            execute(notebook)
            tidy(notebook)
            problem = objection(notebook, saving=not arguments.check)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            problem = str(error)
        if problem:
            failures += 1
            print(f"{path.name} failed and was left as it is: {problem}", file=sys.stderr)
            continue
        if not arguments.check:
            nbformat.write(notebook, path)
        print(f"{path.name} {'ran' if arguments.check else 'ran and was saved'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
