"""Time and peak memory of reading large data, each in a fresh process (Linux or macOS).

python -m benchmarks.loading csv FOLDER      a 1 GB export, against pandas.read_csv; medians of three
python -m benchmarks.loading rieth FOLDER    15.3 million rows in Rieth's four RData files, loaded twice

The data is generated into FOLDER unless it is there already. `--scale 0.1` makes a tenth of it.
"""

import argparse
import gzip
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from jaxfault.data.public.rieth import KEYS, ONSET
from jaxfault.data.public.tennessee import COLUMNS

LOAD = "from jaxfault.data import load, make_windows; data = load(path)"
WINDOWS = f"{LOAD}; make_windows(data, 20)"


def write_export(path: Path, size: float) -> None:
    """A history of 50 sensors with six digits each, a date for every second, and an event now and then."""
    import pyarrow as pa
    from pyarrow import csv

    random, rows = np.random.default_rng(0), 100_000
    levels = 10.0 ** random.integers(0, 4, 50)
    with path.open("wb") as file:
        for start in range(0, 10**9, rows):
            second = np.arange(start, start + rows)
            labels = np.array(["leak", "fouling", *["normal"] * 8])[second // 5000 % 10]
            columns = {"time": np.datetime64("2024-01-01T00:00:00") + second, "label": labels}
            for i, level in enumerate(levels):
                columns[f"sensor {i}"] = random.integers(400_000, 500_000, rows) / (1e5 / level)
            csv.write_csv(
                pa.table(columns), file, csv.WriteOptions(include_header=not start, quoting_style="none")
            )
            if file.tell() >= size:
                return


def write_rdata(
    path: Path, name: str, names: list[str], columns: Iterable[np.ndarray], level: int = 1
) -> None:
    """A data frame as R's `save` writes it, a column at a time. `rdata.write_rda` would hold it all."""

    def ints(*values: int) -> bytes:
        return struct.pack(f">{len(values)}i", *values)

    def text(value: str) -> bytes:
        return ints(0x40009, len(value)) + value.encode()

    def entry(tag: str) -> bytes:
        return ints(0x402, 1) + text(tag)

    def texts(*values: str) -> bytes:
        return ints(16, len(values)) + b"".join(map(text, values))

    with gzip.open(path, "wb", level) as file:
        file.write(b"RDX2\nX\n" + ints(2, 0x30300, 0x20300) + entry(name) + ints(0x313, len(names)))
        for column in columns:
            whole = column.dtype.kind == "i"
            file.write(ints(13 if whole else 14, len(column)))
            file.write(column.astype(">i4" if whole else ">f8").data)
        file.write(entry("names") + texts(*names) + entry("class") + texts("data.frame"))
        file.write(entry("row.names") + ints(13, 2, -(2**31), -len(column), 254, 254))


def write_rieth(folder: Path, runs: int) -> None:
    """Noise that runs of one number share, and for each fault a step in two sensors after the onset."""

    def columns(faults: range, split: str, samples: int) -> Iterator[np.ndarray]:
        run, fault, sample = np.meshgrid(np.arange(runs) + 1, faults, np.arange(samples) + 1, indexing="ij")
        yield from (fault.ravel(), run.ravel().astype(float), sample.ravel())
        acting = np.where(sample > ONSET[split], fault, 0)
        for sensor in range(len(COLUMNS)):
            noise = np.random.default_rng([samples, sensor]).normal(100, 1, (runs, 1, samples)).round(2)
            yield (noise + 2 * ((acting > 0) & (acting == sensor % 26))).ravel()

    for kind, faults in (("FaultFree", range(1)), ("Faulty", range(1, 21))):
        for part, split, samples in (("Training", "train", 500), ("Testing", "test", 960)):
            name = f"{'faulty' if len(faults) > 1 else 'fault_free'}_{part.lower()}"
            write_rdata(
                folder / f"TEP_{kind}_{part}.RData", name, [*KEYS, *COLUMNS], columns(faults, split, samples)
            )


def generate(write: Callable[..., None], *arguments: object) -> None:
    """In another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write, *arguments).result()


def measure(code: str, path: Path, cache: str) -> tuple[float, float]:
    """Seconds from the start of Python, and the peak of resident gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-c", f"import sys; path = sys.argv[1]; {code}", str(path)]
    with subprocess.Popen(command, env=os.environ | {"JAXFAULT_CACHE": cache}) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: {code}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=["csv", "rieth"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.case == "csv":
        path = args.folder / f"export-{args.scale:g}.csv"
        if not path.exists():
            generate(write_export, path, 1e9 * args.scale)
        trials = {"pandas.read_csv": "import pandas; pandas.read_csv(path)", "load": LOAD}
    else:
        path = args.folder
        if not any(path.glob("*.RData")):
            generate(write_rieth, path, round(500 * args.scale))
        trials = {"first load": LOAD, "second load": LOAD}
    with tempfile.TemporaryDirectory(dir=args.folder, prefix=".cache") as cache:
        trials["load, audit, split and scale"] = WINDOWS
        # In turns, so that a busy minute slows all alike. A first load happens only once.
        rounds = [
            [measure(code, path, cache) for code in trials.values()]
            for _ in range(3 if args.case == "csv" else 1)
        ]
    for title, (seconds, peak) in zip(trials, np.median(rounds, axis=0), strict=True):
        print(f"{title:30} {seconds:6.1f} s {peak:6.2f} GB")


if __name__ == "__main__":
    main()
