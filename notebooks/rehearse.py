"""Run both notebooks from the packages that Colab ships, with their real install cell.

It needs only Python, the network, and either Python 3.13 or one of micromamba, mamba and conda to fetch it.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
PYTHON = "3.13"
# Colab's runtimes on 2026-08-19, from googlecolab/backend-info at a724079.
VERSIONS = {
    "jax jaxlib": "0.7.2",
    "flax": "0.11.2",
    "optax": "0.2.8",
    "orbax-checkpoint": "0.12.4",
    "tensorstore": "0.1.85",
    "protobuf": "5.29.6",
    "numpy": "2.1.3",
    "scipy": "1.16.3",
    "pandas": "2.2.3",
    "pyarrow": "18.1.0",
    "scikit-learn": "1.6.1",
    "matplotlib": "3.10.0",
    "click": "8.4.2",
    "jinja2": "3.1.6",
    "psutil": "5.9.5",
    "requests": "2.32.4",
    "ipython": "7.34.0",
    "ipykernel": "6.17.1",
}
RUNTIMES = {
    "cpu": {},
    "gpu": {"jax-cuda12-plugin": "0.7.2"},
    "tpu": {"libtpu": "0.0.21.1", "protobuf": "7.35.1", "pyarrow": "25.0.1"},
}
PRELOADED = "import matplotlib, numpy, pandas"  # as if the runtime or an earlier cell had used them
RESTART = "Restart session and run all"


def base_python(scratch: Path) -> Path:
    if sys.version.startswith(f"{PYTHON}."):
        return Path(sys.executable)
    if not (conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)):
        sys.exit(f"Run this with Python {PYTHON}, or install micromamba, mamba or conda to fetch it.")
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run(
        [conda, "create", *options, "--prefix", scratch / "python", f"python={PYTHON}"], check=True
    )
    return scratch / "python/bin/python"


def colab_python(base: Path, folder: Path, runtime: str) -> Path:
    subprocess.run([base, "-m", "venv", folder], check=True)
    versions = VERSIONS | RUNTIMES[runtime]
    pins = [f"{name}=={version}" for names, version in versions.items() for name in names.split()]
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", "nbclient", *pins], check=True)
    return folder / "bin/python"


def run_all(path: Path, assignments: str) -> None:
    """Run a notebook in this folder as its user would, restarting once if it asks for that."""
    import nbformat  # these are in the environment that was built, and not in the one that builds it
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError

    def run() -> None:
        notebook = nbformat.read(path, as_version=4)
        first = next(cell for cell in notebook.cells if cell.cell_type == "code")
        first.source = f"{PRELOADED}\n{first.source}\n{assignments}"
        NotebookClient(notebook, timeout=None).execute()
        for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
            if output.get("name") == "stdout":
                print(output.text, flush=True)

    try:
        run()
    except CellExecutionError as error:
        if RESTART not in error.evalue:
            raise
        print(error.evalue, flush=True)
        run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", choices=RUNTIMES, default="cpu", help="whose packages to start from")
    parser.add_argument("--repository", default=str(HERE.parent), help="by default, this checkout")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--notebook", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    repository = str(path.resolve()) if (path := Path(given.repository)).exists() else given.repository
    if given.notebook:
        run_all(given.notebook, f"REPOSITORY, FOLDER, SWEEP['seeds'] = {repository!r}, 'runs', {given.seeds}")
        return
    with TemporaryDirectory() as scratch:
        base = base_python(Path(scratch))
        for notebook in sorted(HERE.glob("*.ipynb"), reverse=True):
            print(f"{notebook.name}, from Colab's {given.runtime} packages", flush=True)
            (content := Path(scratch) / notebook.stem).mkdir()
            python = colab_python(base, content / "environment", given.runtime)
            options = ["--notebook", notebook, "--repository", repository, "--seeds", str(given.seeds)]
            subprocess.run([python, HERE / "rehearse.py", *options], cwd=content, check=True)
            shutil.rmtree(content)


if __name__ == "__main__":
    main()
