from pathlib import Path
from typing import Any

import numpy as np

from jaxfault.data.runs import Dataset, Run


def load(source: Any, **options: Any) -> Dataset:
    if isinstance(source, Dataset):
        return source
    if str(source).startswith("sim-"):
        from jaxfault.data.simulated import simulated_dataset

        return simulated_dataset(source, runs=options.get("runs"))
    runs = []
    for fault in range(21):
        for suffix, split, onset in (("", "train", 0), ("_te", "test", 160)):
            values = np.loadtxt(Path(source) / f"d{fault:02}{suffix}.dat")
            values = values if values.shape[1] == 52 else values.T
            rows = np.arange(len(values))
            runs.append(Run(f"d{fault:02}{suffix}", values, fault * (rows >= onset), 0.05 * (rows + 1), None, split))
    sensors = [f"xmeas_{i}" for i in range(1, 42)] + [f"xmv_{i}" for i in range(1, 12)]
    return Dataset("braatz", tuple(runs), tuple(sensors), tuple(map(str, range(21))), pre_onset="history")
