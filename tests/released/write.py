"""Write a release's bundles and sweep folders, with its answers: `python write.py NEW_FOLDER`.

Run it once, with that release installed, and commit the folder. Never write an old folder again.
"""

import os
import shutil
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict, unflatten_dict

import jaxfault
from jaxfault.training import checkpoints

BUNDLES = ("departure", "ctkan", "sau-pga", "pca")
QUIET = {"progress": False, "report": False}
SMALL = {"window": 8, "steps": 150, "learning_rate": 0.01}
FINISHED = [
    {"model": "departure", "channels": 4, "hidden": 16} | SMALL,
    {"model": "sau-pga", "hidden": 8, "mc_passes": 4} | SMALL,
    {"model": "qda", "window": 8},
]
UNFINISHED = {"model": "mlp", "hidden": 8} | SMALL
SIMULATED = {
    "models": [{"model": "mlp", "hidden": 4, "window": 2}],
    "data": "sim-braatz",
    "faults": "1",
    "runs": 3,
    "quick": True,
}


def history(seed, runs):
    """Dated runs of a made-up plant, in which a leak lowers the level and fouling raises the temperature."""
    random, frames = np.random.default_rng(seed), []
    for run in range(3 * runs):
        label, shift = [("normal", [0, 0, 0]), ("leak", [0, -3, 0]), ("fouling", [0, 0, 3])][run % 3]
        faulty = np.arange(60) >= 20
        values = random.normal([20, 50, 80], size=(60, 3)) + np.outer(faulty, shift)
        times = pd.date_range(pd.Timestamp("2025-01-01") + pd.Timedelta(days=run), periods=60, freq="min")
        frame = pd.DataFrame(values.round(2), columns=["flow", "level", "temperature"])
        frames.append(frame.assign(run=run, time=times, label=np.where(faulty, label, "normal")))
    return pd.concat(frames, ignore_index=True)


def logits_from_named_weights(model):
    """Each weight is drawn from its own path, so a layer that is renamed, moved or changed shows."""
    network, windows = model.build(3), np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)
    shapes = flatten_dict(jax.eval_shape(lambda: network.init(jax.random.key(0), windows, False)), sep="/")

    def drawn(path, shape):
        values = np.random.RandomState(zlib.crc32(path.encode())).uniform(-1, 1, shape)
        values = values / np.sqrt(np.prod(shape[:-1])) if len(shape) > 1 else values / 4
        return (values + path.endswith(("/var", "/scale"))).astype(np.float32)

    weights = {path: drawn(path, x.shape) for path, x in shapes.items() if not path.startswith("losses")}
    outputs = jax.jit(lambda variables: network.apply(variables, windows, False))(
        unflatten_dict(weights, sep="/")
    )
    return np.asarray(getattr(outputs, "logits", outputs))


def stop_at_a_checkpoint(**options):
    save = checkpoints.save

    def save_and_stop(folder, step, state):
        if step >= 50:
            save(folder, step, state)
            raise KeyboardInterrupt

    with (
        patch.dict(os.environ, JAXFAULT_CHECKPOINT_SECONDS="0"),
        patch.object(checkpoints, "save", save_and_stop),
        suppress(KeyboardInterrupt),
    ):
        jaxfault.run_sweep(**options, **QUIET)


def write(scratch):
    history(0, 5).to_csv("plant.csv", index=False)
    history(1, 8).query("run % 3 == 0").to_csv("normal.csv", index=False)
    later = history(2, 1).drop(columns="run")
    later.loc[[30, 95, 96], "flow"] = np.nan
    later.to_csv("later.csv", index=False)

    jaxfault.run_sweep(FINISHED, "plant.csv", seeds=2, out="sweep", **QUIET)
    large = {"model": "ctkan"} | SMALL | {"learning_rate": 0.001}
    jaxfault.run_sweep([large], "plant.csv", seeds=1, out=scratch / "ctkan", **QUIET)
    jaxfault.fit_monitor("normal.csv", "pca", lags=1)
    for name in BUNDLES:
        if name != "pca":
            jaxfault.export_bundle(scratch / name if name == "ctkan" else "sweep", name, name, progress=False)
        jaxfault.diagnose(name, "later.csv", f"answers/{name}.csv", progress=False)
    Path("answers/compare.json").write_text(jaxfault.compare("sweep").render("json"))

    stop_at_a_checkpoint(models=[UNFINISHED], data="plant.csv", seeds=2, out="sweep")
    resumed = shutil.copytree("sweep", scratch / "resumed")
    jaxfault.run_sweep([UNFINISHED], "plant.csv", seeds=2, out=resumed, **QUIET)
    shutil.copy(resumed / "metrics.csv", "answers/resumed.csv")

    jaxfault.run_sweep(**SIMULATED, seeds=1, out="simulated", **QUIET)
    models = [jaxfault.get_model(found["name"]) for found in jaxfault.list_models() if found["params"]]
    np.savez("answers/networks.npz", **{model.name: logits_from_named_weights(model) for model in models})
    for lock in Path().glob("*/.lock"):
        lock.unlink()


if __name__ == "__main__":
    jaxfault.configure("cpu")
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    with TemporaryDirectory() as scratch:
        write(Path(scratch))
