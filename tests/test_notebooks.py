"""The saved notebooks are whole and clean, and the first runs in a real kernel."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mock_server import MockServer

FOLDER = Path(__file__).parent.parent / "notebooks"
MODEL_LINE = 'MODEL = os.environ.get("REFLECTORY_MODEL", "local")'


def code_cells(path):
    return [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_saved_notebook_ran_from_top_to_bottom_and_tells_nothing_of_its_machine(path):
    cells, text = code_cells(path), path.read_text("utf-8")
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    sources = ["".join(cell["source"]) for cell in cells]
    assert sum(MODEL_LINE in source for source in sources) == any("MODEL" in source for source in sources)
    assert not any(cell["metadata"] for cell in cells)
    assert not re.search(r'"(error|stderr)"|127\.0\.0\.1|site-packages|\d%\|', text)
    assert all((FOLDER / link).exists() for link in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb))\)", text))


@pytest.fixture
def execute(tmp_path):
    """Runs a copy of the script on copies of the notebooks, against a server."""
    for module in ("nbclient", "ipykernel", "pandas"):
        pytest.importorskip(module)
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)

    def run(server, *arguments):
        model = {"REFLECTORY_MODEL": "openai:mock", "REFLECTORY_BASE_URL": server.url}
        command = [sys.executable, tmp_path / "execute.py", *arguments]
        return subprocess.run(command, env=os.environ | model, capture_output=True, encoding="utf-8")

    return run


@pytest.mark.slow
def test_the_first_notebook_runs_whatever_the_model_says_and_saves_its_outputs(execute, tmp_path):
    with MockServer(then="Nothing of use") as server:
        done = execute(server, "first")
    assert done.returncode == 0, done.stderr
    outputs = [output for cell in code_cells(tmp_path / "01-first-run.ipynb") for output in cell["outputs"]]
    assert "Nothing of use" in "".join(outputs[0]["data"]["text/html"])
    assert "display_data" not in [output["output_type"] for output in outputs]


@pytest.mark.slow
@pytest.mark.parametrize(("reply", "said"), [(None, "no model call was answered"), ("See /home/me/x", "'/home/me'")])
def test_a_dead_model_or_a_path_is_not_saved(execute, tmp_path, reply, said):
    with MockServer(then=reply) as server:
        done = execute(server, "01")
    assert done.returncode == 1 and said in done.stderr
    assert (tmp_path / "01-first-run.ipynb").read_bytes() == (FOLDER / "01-first-run.ipynb").read_bytes()
