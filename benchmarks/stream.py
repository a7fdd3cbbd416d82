"""How fast a bundle answers, and in how much memory. Each command takes a bundle and makes up its rows.

python -m benchmarks.stream speed BUNDLE    a row at a time, against the PyTorch peer with the same weights
python -m benchmarks.stream start BUNDLE    from a new process to its first diagnosis
python -m benchmarks.stream memory BUNDLE   over a long stream
python -m benchmarks.stream files BUNDLE    through a CSV and a Parquet file, and ones ten times as long
"""

import copy
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

import jaxfault
from jaxfault.monitor.bundle import Bundle, load_bundle

COMMAND = [sys.executable, "-m", "jaxfault", "diagnose"]
TIMED_ROWS, ROUNDS, BLOCK = 100, 3, 10_000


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


def torch_rivals(bundle: Bundle) -> dict[str, Callable[[], object]]:
    """The networks and the mean of their probabilities alone: no reading, filling, alarm or explanation."""
    import jax
    import torch
    from flax.traverse_util import unflatten_dict

    from benchmarks.peers.torch_models import MODELS
    from benchmarks.peers.torch_weights import copy_weights

    settings, intake = bundle.manifest.model, bundle.manifest.intake
    variables = unflatten_dict(bundle.arrays, sep="/")["weights"]
    peers = [
        MODELS[settings.name](len(intake.sensors), len(bundle.manifest.classes)).eval()
        for _ in settings.seeds
    ]
    for place, peer in enumerate(peers):
        copy_weights(settings.name, jax.tree.map(lambda x, place=place: x[place], variables), peer)
    window = torch.randn(1, intake.window, len(intake.sensors))
    with torch.no_grad():
        frozen = [torch.jit.freeze(torch.jit.trace(peer, window, check_trace=False)) for peer in peers]
    stacked, template = torch.func.stack_module_state(peers), copy.deepcopy(peers[0]).to("meta")

    def answer(
        logits: Callable[[], torch.Tensor], threads: int, fast_attention: bool = True
    ) -> Callable[[], object]:
        @torch.inference_mode()
        def run() -> object:
            torch.set_num_threads(threads)
            torch.backends.mha.set_fastpath_enabled(fast_attention)
            return logits().softmax(-1).mean(0).numpy()

        return run

    def in_turn(networks: list) -> Callable[[], torch.Tensor]:
        return lambda: torch.stack([network(window) for network in networks])

    together = torch.vmap(lambda *state: torch.func.functional_call(template, state, window))
    cores = torch.get_num_threads()
    return {
        "PyTorch, seeds in turn": answer(in_turn(peers), cores),
        "PyTorch, on one thread": answer(in_turn(peers), 1),
        "PyTorch, traced and frozen": answer(in_turn(frozen), cores),
        "PyTorch, a torch.func ensemble": answer(lambda: together(*stacked), cores, fast_attention=False),
    }


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("bundle", type=load_bundle)
def speed(bundle: Bundle) -> None:
    jaxfault.configure()
    warm_up = bundle.manifest.intake.window + 10
    rows = warm_up + ROUNDS * TIMED_ROWS
    diagnoser, answers = jaxfault.Diagnoser(bundle), piped(bundle, rows)
    records = iter(made_up(bundle, rows).to_dict("records"))
    contenders = {
        "Diagnoser.push": lambda: diagnoser.push(next(records)),
        "jaxfault diagnose -, there and back": lambda: next(answers),
        **torch_rivals(bundle),
    }
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for count in (warm_up, *[TIMED_ROWS] * ROUNDS):
        for name, answer in contenders.items():
            for _ in range(count):
                began = time.perf_counter()
                answer()
                seconds[name].append(time.perf_counter() - began)
    for name, own in seconds.items():
        median, worst = 1e3 * np.quantile(own[warm_up:], [0.5, 0.99])
        print(f"{name:36} median {median:5.1f} ms, 99th percentile {worst:5.1f} ms")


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
