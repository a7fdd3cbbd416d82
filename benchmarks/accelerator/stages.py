"""The stages. Each yields rows of figures, and its docstring introduces them in the results."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxfault
from benchmarks.race.setups import CANDIDATES, SETUPS, applies
from benchmarks.race.work import HAS_GPU, Setup, Timing, Work, measure

Rows = Iterator[dict[str, Any]]
JAXFAULT = [sys.executable, "-m", "jaxfault"]
MOST_SCORE_GAP = 0.02  # a GPU's sums vary in order between runs, and training amplifies that
MOST_LOGIT_GAP = 0.01


@dataclass(frozen=True)
class Job:
    scratch: Path  # the stages' working folder
    small: bool

    @property
    def work(self) -> Work:
        """What is raced and profiled. A small run takes CTKAN's convolutions alone, which compile quickly."""
        return Work("cnn1d", seeds=2, batch=16) if self.small else Work("ctkan")

    def sweep(self, out: str, *options: str) -> list[str]:
        size = "--seeds 2 --faults 1,4 --runs 3 --set batch_size=16 --set steps=60" if self.small else ""
        return [*JAXFAULT, "sweep", "--model", "ctkan", "--out", out, *options, *size.split()]

    def needs_main(self) -> jaxfault.SweepFolder:
        """The main job's folder. The job is run first, if its stage was left out or stopped."""
        if not Path("main/report.html").exists():
            timed(self.sweep("main", "--quick"))
        return jaxfault.SweepFolder("main")


def timed(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - began


def scored(seconds: float, out: str) -> dict[str, Any]:
    folder = jaxfault.SweepFolder(out)
    scores, result = folder.metrics.macro_f1, folder.result("ctkan", 0)
    figures = {
        "seconds": seconds,
        "seeds": int(scores.count()),
        "macro-F1": scores.mean(),
        "SD": scores.std(),
    }
    return figures | {"trained in": " and ".join(result["trained_in"])} | result["environment"]


def main(job: Job) -> Rows:
    """The main job with `--quick`, from empty caches to its report."""
    yield scored(timed(job.sweep("main", "--quick")), "main")


def resume(job: Job) -> Rows:
    """The same job, killed at its first checkpoint and run again, against the unbroken one."""
    unbroken, command = job.needs_main(), job.sweep("resumed", "--quick", "--no-report")
    with subprocess.Popen(command, env=os.environ | {"JAXFAULT_CHECKPOINT_SECONDS": "0"}) as process:
        while not (
            steps := [p.name for p in Path("resumed").glob("*/*/checkpoints-0/*") if p.name.isdigit()]
        ):
            if process.poll() is not None:
                raise RuntimeError("The sweep ended before its first checkpoint.")
            time.sleep(0.01)
        process.kill()
    seconds = timed(command)
    gap = (
        (jaxfault.SweepFolder("resumed").metrics.macro_f1 - unbroken.metrics.macro_f1).abs().max(skipna=False)
    )
    yield {"killed after step": int(steps[0]), "seconds to finish": seconds, "largest macro-F1 gap": gap}
    if not gap <= MOST_SCORE_GAP:
        raise RuntimeError("The resumed sweep scores differently.")


def export(job: Job) -> Rows:
    """The main job's seeds, exported and run on the CPU, against the predictions that the sweep saved."""
    folder = job.needs_main()
    jaxfault.configure("cpu")
    began = time.perf_counter()
    diagnoser = jaxfault.Diagnoser(jaxfault.export_bundle(folder, "bundle"))
    yield {"work": "export", "seconds": time.perf_counter() - began}

    began, runs = time.perf_counter(), jaxfault.tep.simulate("ricker", faults=[1], hours=20, onset=10)
    table = jaxfault.tep.to_table(runs)
    faulty = diagnoser.diagnose(table)[table.label == 1]
    right = (faulty.diagnosis == "1").mean()
    yield {"work": "diagnose a new run of fault 1", "seconds": time.perf_counter() - began, "right": right}

    ensemble = diagnoser.detector.ensemble
    logits = ensemble.records(jaxfault.split_of(folder).windows("test", np.s_[::10]), None)["logits"]
    gap = float(abs(logits - folder.predictions("ctkan", "ensemble")["logits"][::10]).max())
    yield {"work": "predict test windows", "largest logit gap": gap}
    if not gap <= MOST_LOGIT_GAP:
        raise RuntimeError("The CPU gives other answers than the sweep's device did.")


def race(job: Job) -> Rows:
    """A training step of all seeds, against PyTorch in the same precision."""
    if not find_spec("torch"):
        raise RuntimeError('The race needs PyTorch: pip install ".[benchmark]".')
    precisions = ("bfloat16", "float32") if HAS_GPU else ("float32",)
    works = [replace(job.work, precision=name) for name in precisions]
    # `torch.compile` is slow to set up, so the others' figures are saved before it begins.
    heats = (
        ("jaxfault", "torch-graphs", "torch-func", "torch-tuned"),
        ("torch-compile-graphs", "torch-compile"),
    )
    ours: dict[Work, float] = {}
    problems = []
    for heat in heats:
        entries = [(name, SETUPS[name], work) for work in works for name in heat if applies(name, work)]
        for name, work, row in _timings(entries, job):
            if name == "jaxfault":
                ours[work] = row.get("ms a step", np.nan)
            yield row | {"x jaxfault": row.get("ms a step", np.nan) / ours[work]}
            problems += [name] * ("problem" in row)
    if problems:
        raise RuntimeError(f"These could not be timed: {', '.join(problems)}.")


def profile(job: Job) -> Rows:
    """The kernels of the training step, by their time on the device."""
    import jax

    from benchmarks.race.in_jax import ours

    train, steps = ours(replace(job.work, precision="mixed")), 10
    train(steps)
    with jax.profiler.trace("profile"):
        train(steps)
    (file,) = Path("profile").rglob("*.xplane.pb")
    planes = list(jax.profiler.ProfileData.from_file(str(file)).planes)
    lines = [line for plane in planes if plane.name.startswith("/device:") for line in plane.lines]
    events = [event for line in lines if line.name.startswith(("Stream", "XLA Ops")) for event in line.events]
    if jax.default_backend() == "cpu":
        every = (event for plane in planes for line in plane.lines for event in line.events)
        events = [event for event in every if "hlo_op" in dict(event.stats)]
    kernels = pd.DataFrame([(e.name, e.duration_ns / 1e6) for e in events], columns=["name", "ms"])
    kernels = kernels[~kernels.name.str.match(r"%?(while|call|cond)")]  # these only hold other kernels
    if kernels.empty:
        raise RuntimeError("The profiler recorded no kernel. On a GPU it needs NVIDIA's CUPTI library.")
    kinds = kernels.name.str.replace(r"[._]\d+$", "", regex=True).str[:80]
    for groups, most in ((["all"] * len(kernels), 1), (kinds, 12), (kernels.name.str[:80] + " alone", 20)):
        sums = kernels.ms.groupby(np.asarray(groups)).agg(["size", "sum"]).nlargest(most, "sum") / steps
        for name, (launches, milliseconds) in sums.iterrows():
            yield {"kernel": name, "launches a step": launches, "ms a step": milliseconds}


def candidates(job: Job) -> Rows:
    """The training step with each candidate speed-up."""
    entries = [(name, setup, replace(job.work, precision=p)) for name, (setup, p) in CANDIDATES.items()]
    rows = []
    for *_, row in _timings(entries, job):
        rows.append(row)
        yield row | {"speed-up": rows[0].get("ms a step", np.nan) / row.get("ms a step", np.nan)}
    if any("problem" in row for row in rows):
        raise RuntimeError("Some candidates could not be timed.")


def protocol(job: Job) -> Rows:
    """The main job by the paper's whole recipe, in whatever time is left. Its log estimates the rest."""
    yield scored(timed(job.sweep("protocol")), "protocol")


def _timings(entries: list[tuple[str, Setup, Work]], job: Job) -> Iterator[tuple[str, Work, dict[str, Any]]]:
    timings = measure([(setup, work) for _, setup, work in entries], 0.2 if job.small else 1.0)
    for (name, _, work), timing in zip(entries, timings, strict=True):
        row: dict[str, Any] = {"contender": name, "precision": work.precision}
        if isinstance(timing, Timing):
            row |= {"ms a step": timing.milliseconds * work.seeds, "set-up s": timing.setup_seconds}
        else:
            row["problem"] = repr(timing)[:200]
        yield name, work, row


class Stage(NamedTuple):
    run: Callable[[Job], Rows]
    least_seconds: float  # that earlier stages must leave for it; a stage with none may run out of time


STAGES = {
    run.__name__: Stage(run, seconds)
    for run, seconds in (
        (main, 90),
        (resume, 35),
        (export, 25),
        (race, 70),
        (profile, 35),
        (candidates, 60),
        (protocol, 0),
    )
}

if __name__ == "__main__":
    name, scratch, small, results = sys.argv[1:]
    for figures in STAGES[name].run(Job(Path(scratch), small == "1")):
        with Path(results).open("a", encoding="utf-8") as saved:
            print(json.dumps(figures), file=saved)
