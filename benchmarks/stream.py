"""How fast a bundle answers, and in how much memory. Each command takes a bundle and makes up its rows.

python -m benchmarks.stream speed BUNDLE    a row at a time, against the PyTorch peer with the same weights
python -m benchmarks.stream start BUNDLE    from a new process to its first diagnosis
python -m benchmarks.stream memory BUNDLE   over a long stream
python -m benchmarks.stream files BUNDLE    through a CSV and a Parquet file, and ones ten times as long
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

import jaxfault
from jaxfault.models import Outputs
from jaxfault.monitor.bundle import Bundle, load_bundle

COMMAND = [sys.executable, "-m", "jaxfault", "diagnose"]
TIMED_ROWS, ROUNDS, BLOCK = 50, 4, 10_000
PIPED = "jaxfault, through a pipe"


def made_up(bundle: Bundle, rows: int, first: int = 0) -> pd.DataFrame:
    intake = bundle.manifest.intake
    mean, scale = np.array([(sensor.mean, sensor.scale) for sensor in intake.sensors]).T
    values = mean + scale * np.random.default_rng(first).normal(size=(rows, len(mean)))
    times = pd.Timestamp("2025-01-01") + pd.to_timedelta(
        np.arange(first, first + rows) * intake.row_seconds, "s"
    )
    return pd.DataFrame(values.astype(np.float32), columns=intake.names).assign(time=times.as_unit("s"))


def piped(bundle: Bundle, rows: int, cache: str | None = None) -> Iterator[str]:
    """Send the command a line, and wait for its answer."""
    header, *lines = made_up(bundle, rows).to_csv(index=False).splitlines(keepends=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = os.environ | ({"JAXFAULT_CACHE": cache} if cache else {})
    with subprocess.Popen([*COMMAND, bundle.path, "-"], env=environment, **pipes) as process:
        process.stdin.write(header)
        for number, line in enumerate(lines):
            process.stdin.write(line)
            yield [process.stdout.readline() for _ in range(1 if number else 2)][-1]


def torch_rivals(bundle: Bundle, compiled: bool) -> dict[str, Callable[[np.ndarray], Outputs]]:
    """The same seeds in PyTorch, each set-up as a stand-in for `Ensemble.outputs`."""
    import jax
    import torch
    from flax.traverse_util import unflatten_dict

    from benchmarks.peers.torch_models import MODELS
    from benchmarks.peers.torch_weights import copy_weights

    settings, intake, cores = bundle.manifest.model, bundle.manifest.intake, torch.get_num_threads()
    variables = unflatten_dict(bundle.arrays, sep="/")["weights"]
    peers = [
        MODELS[settings.name](len(intake.sensors), len(bundle.manifest.classes)).eval()
        for _ in settings.seeds
    ]
    for place, peer in enumerate(peers):
        copy_weights(settings.name, jax.tree.map(itemgetter(place), variables), peer)
    example, pool = torch.randn(1, intake.window, len(intake.sensors)), ThreadPoolExecutor(cores)
    with torch.no_grad():
        frozen = [torch.jit.freeze(torch.jit.trace(peer, example, check_trace=False)) for peer in peers]

    def rival(networks: list, workers: int = 1, fused: bool = True) -> Callable[[np.ndarray], Outputs]:
        @torch.inference_mode()
        def share(networks: list, window: torch.Tensor) -> list[np.ndarray]:
            torch.set_num_threads(cores // workers)
            torch.backends.mha.set_fastpath_enabled(fused)  # a kernel that torch.compile fails on here
            return [network(window).numpy() for network in networks]

        def outputs(windows: np.ndarray) -> Outputs:
            window = torch.from_numpy(windows.astype(np.float32))
            others = [pool.submit(share, own, window) for own in shares[1:]]
            parts = [share(shares[0], window), *(other.result() for other in others)]
            return Outputs(np.concatenate(parts)[:, None])

        size = -(-len(networks) // workers)
        shares = [networks[start : start + size] for start in range(0, len(networks), size)]
        return outputs

    return {
        "PyTorch as installed": rival(peers),
        "traced and frozen": rival(frozen),
        "and a thread for each core": rival(frozen, cores),
    } | ({"torch.compile": rival(list(map(torch.compile, peers)), fused=False)} if compiled else {})


def timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - began)
        return result

    return call


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("bundle", type=load_bundle)
@click.option("--compiled", is_flag=True, help="Also race torch.compile, which takes a minute to start.")
def speed(bundle: Bundle, compiled: bool) -> None:
    """Every rival's network stands in a diagnoser, so that the rest of the work is the same."""
    jaxfault.configure()
    turns = (bundle.manifest.intake.window + 10, *[TIMED_ROWS] * ROUNDS)
    records, answers = made_up(bundle, sum(turns)).to_dict("records"), piped(bundle, sum(turns))
    rows, networks, confidences = defaultdict(list), defaultdict(list), defaultdict(list)
    pushes = {}
    for name, outputs in ({"jaxfault": None} | torch_rivals(bundle, compiled)).items():
        diagnoser = jaxfault.Diagnoser(bundle)
        ensemble = diagnoser.detector.ensemble
        ensemble.outputs = timed(outputs or ensemble.outputs, networks[name])
        pushes[name] = timed(diagnoser.push, rows[name])
    pushes[PIPED] = timed(lambda _: {"confidence": float(next(answers).split(",")[2] or "nan")}, rows[PIPED])
    for start, stop in pairwise(np.cumsum([0, *turns])):
        for name, push in pushes.items():
            confidences[name] += [push(record)["confidence"] for record in records[start:stop]]
    for name in pushes:
        np.testing.assert_allclose(confidences[name], confidences["jaxfault"], atol=1e-3)
        median, worst = 1e3 * np.quantile(rows[name][turns[0] :], [0.5, 0.99])
        alone = f", the networks alone {1e3 * np.median(networks[name]):.1f}" if networks[name] else ""
        print(f"{name:28} {median:5.1f} ms a row, 99th percentile {worst:.1f}{alone}")


@main.command()
@click.argument("bundle", type=load_bundle)
def start(bundle: Bundle) -> None:
    with TemporaryDirectory() as cache:
        for state in ("an empty", "a warm"):
            began = time.perf_counter()
            answers = piped(bundle, bundle.manifest.intake.window, cache)
            *_, (answer, took) = ((answer, time.perf_counter() - began) for answer in answers)
            assert answer.split(",")[2], f"No diagnosis in {answer!r}"
            print(f"With {state} compilation cache: {took:.1f} s")


@main.command()
@click.argument("bundle", type=load_bundle)
@click.option("--rows", default=100_000)
def memory(bundle: Bundle, rows: int) -> None:
    import jax

    jaxfault.configure()
    traces: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: traces.append(event) if "/compile/" in event else None
    )
    diagnoser = jaxfault.Diagnoser(bundle)
    for first in range(0, rows, 1000):
        for record in made_up(bundle, 1000, first).to_dict("records"):
            diagnoser.push(record)
        if first == 0 or (first + 1000) % BLOCK == 0:
            size = psutil.Process().memory_info().rss / 1e6
            print(
                f"{first + 1000:7,} rows: {size:.0f} MB, {len(traces)} steps of compiling since the last line"
            )
            traces.clear()


@main.command()
@click.argument("bundle", type=load_bundle)
@click.option("--rows", default=200_000)
def files(bundle: Bundle, rows: int) -> None:
    schema = pa.Schema.from_pandas(made_up(bundle, 1))
    for suffix, writer in ((".csv", CSVWriter), (".parquet", ParquetWriter)):
        for length in (rows, 10 * rows):
            with TemporaryDirectory() as folder:
                file = Path(folder, "plant").with_suffix(suffix)
                with writer(file, schema) as opened:
                    for first in range(0, length, BLOCK):
                        opened.write_table(pa.Table.from_pandas(made_up(bundle, BLOCK, first), schema))
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                _, status, usage = os.wait4(subprocess.Popen([*COMMAND, bundle.path, file], **quiet).pid, 0)
                assert status == 0
                print(
                    f"{length:9,} rows, {file.stat().st_size / 1e6:5.0f} MB of {suffix:8}: "
                    f"{usage.ru_utime + usage.ru_stime:.0f} CPU seconds, peak {usage.ru_maxrss / 1e3:.0f} MB"
                )


if __name__ == "__main__":
    main()
