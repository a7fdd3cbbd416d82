"""Windows a second through auto's fixed features, our MiniRocket transform and aeon's, after compiling."""

import time
from functools import partial

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket

import jaxfault
from jaxfault.models.minirocket import MiniRocketClassifier
from jaxfault.training.blending import Consultant
from jaxfault.training.fitting import fitted_constants

SHAPES = [(20, 52, 4096), (60, 24, 4096), (512, 2, 1024), (4096, 3, 128)]  # rows, sensors, windows


def main() -> None:
    jaxfault.configure()
    print("rows  sensors       auto  minirocket       aeon")
    for rows, sensors, count in SHAPES:
        runs = np.random.default_rng(0).normal(size=(10, 2 * rows + count, sensors))
        windows = jaxfault.make_windows(jaxfault.from_arrays(list(runs), [0, 1] * 5), rows)
        model, ends = jaxfault.get_model("auto").with_settings(window=rows), windows.train[:count]
        X = windows.series[ends[:, None] + np.arange(1 - rows, 1)]
        by_sensor = np.ascontiguousarray(X.mT)
        transforms = (
            partial(Consultant(model, windows).features, windows, fitted_constants(model, windows), ends),
            partial(MiniRocketClassifier(10_000, 0).fit(X[:64], np.arange(64) % 2).transform, X),
            partial(MiniRocket(n_jobs=-1).fit(by_sensor[:64]).transform, by_sensor),
        )
        rates = []
        for transform in transforms:
            transform()
            began = time.perf_counter()
            transform()
            rates.append(count / (time.perf_counter() - began))
        print(f"{rows:4} {sensors:8}", *(f"{rate:10,.0f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
