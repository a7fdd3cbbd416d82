"""Measure jaxfault on this machine's accelerator, most important first. It needs no network.

Each stage runs in a process of its own and saves each figure as it comes, so a stage that fails or hangs
costs no other. OUT/results.md is rewritten after every stage, and OUT/logs holds what each one printed.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd
import psutil

from benchmarks.accelerator.stages import STAGES, Job
from benchmarks.race.work import HAS_GPU
from jaxfault.files import write_text
from jaxfault.report.table import Table

ROOT = Path(__file__).parents[2]
WINDING_UP_SECONDS = 10
OUT_OF_TIME = "ran out of time"


def run_stage(name: str, job: Job, out: Path, seconds: float) -> str:
    """How it ended."""
    arguments = [name, job.scratch, str(int(job.small)), out / "logs" / f"{name}.jsonl"]
    with (out / "logs" / f"{name}.log").open("w") as log:
        process = psutil.Popen(
            [sys.executable, "-u", "-m", "benchmarks.accelerator.stages", *arguments],
            cwd=job.scratch,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        try:
            return "failed" if process.wait(max(seconds, 0)) else "done"
        except psutil.TimeoutExpired:
            return OUT_OF_TIME
        finally:
            with suppress(psutil.NoSuchProcess):
                for running in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        running.kill()


def section(name: str, status: str, seconds: float, out: Path) -> str:
    parts = [f"## {name}: {status}, {seconds:.0f} s", str(STAGES[name].run.__doc__)]
    if (saved := out / "logs" / f"{name}.jsonl").exists():
        rows = pd.DataFrame(map(json.loads, saved.read_text(encoding="utf-8").splitlines()), dtype=object)
        cells = rows.fillna("").map(lambda x: f"{x:.4g}" if isinstance(x, float) else str(x))
        parts.append(Table(name, "", list(cells), cells.to_numpy().tolist(), rows).markdown().strip())
    if status != "done":
        log = (out / "logs" / f"{name}.log").read_text(encoding="utf-8", errors="replace")
        parts.append("\n".join(["```", *[line for line in log.splitlines() if line][-12:], "```"]))
    return "\n\n".join(parts) + "\n"


@click.command(help=__doc__)
@click.option("--out", type=click.Path(path_type=Path), default="runs/accelerator", show_default=True)
@click.option("--minutes", default=8.0, show_default=True, help="The time that the whole command may take.")
@click.option("--stage", "names", type=click.Choice(list(STAGES)), multiple=True, help="By default, all.")
@click.option("--small/--full", default=None, help="Two seeds and a few steps.  [default: small on a CPU]")
def main(out: Path, minutes: float, names: tuple[str, ...], small: bool | None) -> None:
    deadline = psutil.Process().create_time() + 60 * minutes - WINDING_UP_SECONDS
    waiting, sections, went_wrong = [name for name in STAGES if name in names or not names], [], False
    if small is None:
        probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
        small = not HAS_GPU and subprocess.check_output(probe, text=True).strip() == "cpu"
    (out := out.resolve()).joinpath("logs").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        os.environ |= {
            "JAXFAULT_CACHE": f"{scratch}/cache",  # empty, as on a user's first run
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # processes share the GPU's memory
        }
        while waiting:
            name, began = waiting.pop(0), time.time()
            (out / "logs" / f"{name}.jsonl").unlink(missing_ok=True)
            kept_for_later = min(
                sum(STAGES[later].least_seconds for later in waiting), (deadline - began) / 2
            )
            status = run_stage(name, Job(Path(scratch), small), out, deadline - began - kept_for_later)
            went_wrong |= status == "failed" or (status == OUT_OF_TIME and STAGES[name].least_seconds > 0)
            sections.append(section(name, status, time.time() - began, out))
            write_text(
                out / "results.md", "\n".join([f"# A {'small' if small else 'full'} run\n", *sections])
            )
            click.echo(sections[-1])
    sys.exit(went_wrong)


if __name__ == "__main__":
    main()
