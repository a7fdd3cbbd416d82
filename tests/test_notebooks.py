"""Each notebook in a real kernel at a small size, and the install cell with a stand-in for pip.

`python notebooks/rehearse.py` runs the real install, from Colab's packages.
"""

import ast
import importlib.metadata
import subprocess
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

from tests.plants import plant

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
SMALL = {
    "sweep": "FOLDER = '.'; SWEEP |= dict(models='mlp,qda', data='plant.csv', seeds=2, window=5)",
    "own_model": "SWEEP |= dict(seeds=2, epochs=1)",
}


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_ends_with_its_table(path, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")  # as in this process
    plant().to_csv(tmp_path / "plant.csv", index=False)
    notebook = nbformat.read(path, as_version=4)
    parameters, install, *_ = code_cells(notebook)
    names = [statement.targets[0].id for statement in ast.parse(parameters.source).body]
    assert names == ["REPOSITORY", "DEVICE", "FOLDER", "SWEEP"]
    assert install.source == code_cells(nbformat.read(NOTEBOOKS[0], as_version=4))[1].source
    parameters.source += f"\n{SMALL[path.stem]}"
    install.source = "from pathlib import Path"  # the tests may run from a checkout that is not installed
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("mean ± SD over seeds" in output.get("text", "") for output in outputs)
    assert any("Learning curves" in str(output.get("data")) for output in outputs) == (path.stem == "sweep")


@pytest.fixture
def colab(monkeypatch, tmp_path):
    """A runtime whose pip only notes what it is asked for."""
    runtime = SimpleNamespace(packages={"jax": "0.7.2", "numpy": "2.1.3"}, upgrades={}, asked=[], session={})

    def pip(command, **_):
        runtime.asked += command[4:]
        runtime.packages |= {"jaxfault": "1"} | runtime.upgrades
        return SimpleNamespace(returncode=0)

    def run(repository="", device=None):
        runtime.session |= {"REPOSITORY": repository, "DEVICE": device, "FOLDER": "runs"}
        exec(code_cells(nbformat.read(NOTEBOOKS[0], as_version=4))[1].source, runtime.session)

    def distributions():
        return [SimpleNamespace(name=name, version=version) for name, version in runtime.packages.items()]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "run", pip)
    monkeypatch.setattr(importlib.metadata, "distributions", distributions)
    monkeypatch.setattr(importlib.metadata, "packages_distributions", lambda: {"numpy": ["numpy"]})
    runtime.run = run
    return runtime


@pytest.mark.parametrize(
    ("repository", "plugin", "asked"),
    [
        (" https://example.com/j.git", "none", ["git+https://example.com/j.git"]),
        ("git@example.com:me/j.git", "libtpu", ["git+ssh://git@example.com/me/j.git", "jax[tpu]"]),
        (
            "https://example.com/main.zip",
            "jax_cuda12_plugin",
            ["https://example.com/main.zip", "jax[cuda12]"],
        ),
    ],
)
def test_the_install_cell_upgrades_the_runtimes_own_build_of_jax(colab, repository, plugin, asked):
    colab.packages[plugin] = "0"
    colab.run(repository)
    assert colab.asked == asked


def test_without_an_address_it_takes_an_upload_or_says_what_to_do(colab, tmp_path):
    with pytest.raises(SystemExit, match="REPOSITORY is empty"):
        colab.run()
    with pytest.raises(SystemExit, match="neither a git address nor a file"):
        colab.run("jaxfault")
    (tmp_path / "jaxfault-main.zip").touch()
    colab.run()
    assert colab.asked == [str(tmp_path / "jaxfault-main.zip")]


def test_it_asks_for_a_restart_until_it_has_had_one(colab):
    colab.upgrades = {"numpy": "2.6.0"}
    for _ in range(2):
        with pytest.raises(SystemExit, match=r"old numpy.*Restart session"):
            colab.run(".")
    colab.session.clear()
    colab.run(".")
    assert len(colab.asked) == 1
