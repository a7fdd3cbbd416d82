"""A sweep on other processors, devices, clocks and schedulers, and with damaged files."""

import errno
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxfault
from jaxfault import InputError, runtime
from jaxfault.data.public import simulated
from jaxfault.experiment import seeds
from jaxfault.results.readings import dataset_arrays, dataset_of
from jaxfault.training import checkpoints, precision
from tests.plants import TINY, plant, untimed
from tests.released.write import QUIET, SIMULATED, stop_at_a_checkpoint

RELEASE = Path(__file__).parents[1] / "released/format-1"
TINY_SWEEP = {"models": TINY, "data": plant(), "seeds": 2, "epochs": 6}


def simulate_differently(monkeypatch, change):
    cached = simulated._cached
    monkeypatch.setattr(
        simulated, "_cached", lambda *given: {k: change(x) for k, x in cached(*given).items()}
    )


def test_a_simulated_sweep_goes_on_with_the_readings_that_it_began_with(tmp_path, monkeypatch):
    whole = jaxfault.run_sweep(**SIMULATED, seeds=2, out=tmp_path / "whole", **QUIET)
    jaxfault.run_sweep(**SIMULATED, seeds=1, out=tmp_path / "moved", **QUIET)
    series = jaxfault.split_of(whole).series
    simulate_differently(monkeypatch, lambda values: values[:-1] * 2)
    moved = jaxfault.run_sweep(**SIMULATED, seeds=2, out=tmp_path / "moved", **QUIET)
    np.testing.assert_allclose(moved.metrics.nll, whole.metrics.nll, rtol=1e-2)
    assert set(moved.metrics.fingerprint) == set(whole.metrics.fingerprint)
    np.testing.assert_array_equal(jaxfault.split_of(moved).series, series)
    with pytest.raises(InputError, match="other data"):
        jaxfault.run_sweep(**SIMULATED | {"faults": "2"}, out=moved.path, **QUIET)


def test_a_released_folder_takes_another_processors_simulation_but_not_other_data(tmp_path, monkeypatch):
    folder = jaxfault.SweepFolder(shutil.copytree(RELEASE / "simulated", tmp_path / "old"))
    fingerprint = folder.metrics.fingerprint[0]
    with monkeypatch.context() as patch, pytest.raises(InputError, match="other data"):
        simulate_differently(patch, lambda values: values + 1)
        jaxfault.run_sweep(**SIMULATED, seeds=2, out=folder.path, **QUIET)
    simulate_differently(monkeypatch, lambda values: np.nextafter(values, np.inf))
    assert len(jaxfault.split_of(folder).series) == 6 * 960
    for count in (2, 3):
        jaxfault.run_sweep(**SIMULATED, seeds=count, out=folder.path, **QUIET)
    assert list(folder.metrics.fingerprint) == [fingerprint] * 3


def test_kept_readings_are_the_whole_dataset():
    dataset = jaxfault.load(plant().drop(index=range(20, 30)))
    again = dataset_of(dataset_arrays(dataset))
    assert dataset.findings
    assert vars(replace(again, runs=())) == vars(replace(dataset, runs=()))
    np.testing.assert_equal([vars(run) for run in again.runs], [vars(run) for run in dataset.runs])


def test_a_sweep_resumes_in_another_precision_and_records_both(tmp_path, monkeypatch):
    options = TINY_SWEEP | {"settings": {"precision": "auto"}, "out": tmp_path}
    monkeypatch.setattr(seeds, "precision_used", lambda _: "tensorfloat32")
    stop_at_a_checkpoint(**options)
    monkeypatch.setattr(seeds, "precision_used", lambda _: "float32")
    folder = jaxfault.run_sweep(**options, progress=False)
    assert folder.result("tiny", 1)["trained_in"] == ["tensorfloat32", "float32"]
    assert "in tensorfloat32 and float32 at" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("backend", "tf32", "asked", "products", "used"),
    [
        ("cpu", False, "auto", "float32", "float32"),
        ("cpu", False, "tensorfloat32", "tensorfloat32", "float32"),
        ("gpu", False, "auto", "float32", "float32"),
        ("gpu", True, "auto", "tensorfloat32", "tensorfloat32"),
        ("cpu", False, "mixed", "float32", "float32"),
        ("gpu", False, "mixed", "float32", "float32"),
        ("gpu", True, "mixed", "bfloat16", "bfloat16"),
        ("tpu", False, "mixed", "bfloat16", "bfloat16"),
        ("gpu", True, "float32", "float32", "float32"),
        ("tpu", False, "auto", "default", "bfloat16 products"),
        ("tpu", False, "float32", "float32", "float32"),
    ],
)
def test_each_device_has_its_fast_products(monkeypatch, backend, tf32, asked, products, used):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(precision, "has_tf32", lambda: tf32)
    recipe = jaxfault.Recipe(precision=asked)
    assert (precision.training_precision(recipe), precision.precision_used(recipe)) == (products, used)


def truncate(folder):
    for file in filter(Path.is_file, folder.rglob("*")):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, capsys):
    for step in (1, 2):
        checkpoints.save(tmp_path, step, [np.full(500, step)])
    truncate(tmp_path / "2")
    np.testing.assert_equal(checkpoints.restore(tmp_path, [np.zeros(500, int)]), (1, [np.ones(500)]))
    assert capsys.readouterr().err.count("\n") == 1
    checkpoints.save(tmp_path, 2, [np.full(500, 7)])
    np.testing.assert_equal(checkpoints.restore(tmp_path, [np.zeros(500, int)]), (2, [np.full(500, 7)]))
    truncate(tmp_path)
    with pytest.raises(InputError, match="train these seeds afresh"):
        checkpoints.restore(tmp_path, [np.zeros(500, int)])
    assert (tmp_path / "1").exists()


def test_checkpoints_are_rarer_on_google_drive(monkeypatch):
    assert checkpoints.seconds_apart(Path("runs/plant")) == 30
    assert checkpoints.seconds_apart(Path("/content/drive/MyDrive/jaxfault/full")) == 900
    monkeypatch.setenv("JAXFAULT_CHECKPOINT_SECONDS", "120")
    assert checkpoints.seconds_apart(Path("/content/drive/MyDrive/jaxfault/full")) == 120


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
@pytest.mark.parametrize("name", ["windows.npz", "seed-0/weights.npz", "seed-0/validation.npy"])
def test_a_truncated_array_file_is_named(tmp_path, name, kept):
    folder = shutil.copytree(RELEASE / "sweep", tmp_path / "sweep")
    file = folder / "models/departure" / name
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(InputError, match=f"{file.name} is damaged.*Delete"):
        jaxfault.export_bundle(folder, tmp_path / "b", "departure", single=True, data=RELEASE / "plant.csv")


def test_a_full_disk_is_one_error_and_the_sweep_then_ends_the_same(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    whole = jaxfault.run_sweep(**TINY_SWEEP, out=tmp_path / "whole", **QUIET)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"no room on the disk for .*full"):
        patch.setattr("jaxfault.results.unfinished.append_rows", full)
        jaxfault.run_sweep(**TINY_SWEEP, out=tmp_path / "full", **QUIET)
    assert not list(tmp_path.rglob(".partial*"))
    again = jaxfault.run_sweep(**TINY_SWEEP, out=tmp_path / "full", **QUIET)
    assert untimed(again.metrics).equals(untimed(whole.metrics))


def test_training_needs_no_fine_monotonic_clock(tmp_path, monkeypatch):
    for module in ("training.loop", "experiment.estimate"):
        coarse = SimpleNamespace(monotonic=lambda: 0.0, perf_counter=sys.modules["time"].perf_counter)
        monkeypatch.setattr(f"jaxfault.{module}.time", coarse)
    assert jaxfault.dry_run(jaxfault.Study(TINY, plant(), 1, tmp_path), progress=False).seconds[0] > 0
    assert jaxfault.run_sweep(**TINY_SWEEP, out=tmp_path, **QUIET).good_seeds("tiny") == [0, 1]


def test_a_cache_entry_that_a_kill_cut_off_does_not_stop_later_ones(tmp_path):
    (cache := tmp_path / "compiled").mkdir()
    (cache / "jit_cut_off-cache").write_bytes(b"half")
    program = """
import jax, jaxfault
jaxfault.configure()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(jax.numpy.tanh)(1.0)
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"JAXFAULT_CACHE": str(tmp_path)}, check=True
    )
    assert [entry.name.split("-")[0] for entry in cache.glob("*-cache")] == ["jit_tanh"]


SLURM = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
OPEN_MPI = {
    "OMPI_MCA_orte_hnp_uri": "4096.0;tcp://127.0.0.1:1",
    "OMPI_COMM_WORLD_SIZE": "2",
    "OMPI_COMM_WORLD_RANK": "0",
    "OMPI_COMM_WORLD_LOCAL_RANK": "0",
}


@pytest.mark.parametrize(
    ("variables", "visible"),
    [
        (SLURM | {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2"}, "all"),
        (SLURM | {"SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "2"}, "0"),
        (SLURM | {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2", "JAX_LOCAL_DEVICE_IDS": "1,2"}, "1,2"),
        (OPEN_MPI | {"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, "all"),
        (OPEN_MPI | {"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, "0"),
    ],
)
def test_a_process_alone_on_its_host_takes_every_gpu(monkeypatch, variables, visible):
    """By JAX's own detection, stopped before it opens any port."""
    from jax._src import distributed, xla_bridge

    def stop(*_, **__):
        raise KeyboardInterrupt

    settings = {}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(xla_bridge, "backends_are_initialized", lambda: False)
    monkeypatch.setattr(distributed, "global_state", distributed.State())
    monkeypatch.setattr(distributed.config, "update", settings.__setitem__)
    monkeypatch.setattr(distributed._jax, "get_distributed_runtime_service", stop)
    with pytest.raises(KeyboardInterrupt):
        runtime._join_job()
    assert settings.get("jax_cuda_visible_devices", "all") == visible
