"""Each notebook runs in a real kernel, at a small size."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.plants import plant

SMALL = {
    "sweep": "FOLDER = '.'; SWEEP |= dict(models='mlp,qda', data='plant.csv', seeds=2, window=5)",
    "own_model": "SWEEP |= dict(seeds=2, epochs=1)",
}


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_ends_with_its_table(path, tmp_path):
    plant().to_csv(tmp_path / "plant.csv", index=False)
    notebook = nbformat.read(path, as_version=4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += f"\nDEVICE = 'cpu'; {SMALL[path.stem]}"
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("mean ± SD over seeds" in output.get("text", "") for output in outputs)
    assert any("Learning curves" in str(output.get("data")) for output in outputs) == (path.stem == "sweep")
