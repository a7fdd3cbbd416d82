"""What only real processes show: signals, kills, other device counts, several hosts, the command."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from jaxfault import SweepFolder, run_sweep
from jaxfault.cli import main
from tests.plants import TINY, plant, untimed

ROOT = Path(__file__).parents[2]
PROGRAM = """
import signal, sys, jaxfault
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
jaxfault.configure(distributed=sys.argv[2] == "True")
from jaxfault.training import loop
from tests.plants import TINY, plant
loop.STRETCH_SECONDS = 0.002
jaxfault.run_sweep(TINY, plant(), seeds=3, epochs=12, out=sys.argv[1], report=False)
"""


def launch(out, *, devices=2, checkpoint_seconds=0, **job):
    command = [sys.executable, "-c", PROGRAM, str(out), str(bool(job))]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | job
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"  # as in this process
    environment["JAXFAULT_CHECKPOINT_SECONDS"] = str(checkpoint_seconds)
    return subprocess.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True)


def launch_job(out, **options):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = {
        "JAX_COORDINATOR_ADDRESS": address,
        "JAX_COORDINATOR_BIND_ADDRESS": address,
        "JAX_NUM_PROCESSES": "2",
    }
    return [launch(out, devices=1, JAX_PROCESS_ID=str(i), **job, **options) for i in range(2)]


def latest_step(out):
    steps = [path.name for path in out.glob("models/tiny/checkpoints-0/*")]
    return max((int(step) for step in steps if step.isdigit()), default=0)


def wait_for_a_later_checkpoint(process, out):
    before, deadline = latest_step(out), time.monotonic() + 180
    while latest_step(out) <= before:
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.01)


def finish(process):
    log = process.communicate(timeout=180)[1]
    assert process.returncode == 0, log
    return log


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_sweep(
        TINY, plant(), seeds=3, epochs=12, out=tmp_path_factory.mktemp("whole"), progress=False, report=False
    )


def assert_same_results(out, unbroken):
    resumed = SweepFolder(out)
    for seed in range(3):
        np.testing.assert_equal(resumed.weights("tiny", seed), unbroken.weights("tiny", seed))
    for table in ("metrics.csv", "history.csv", "ensembles.csv"):
        found, expected = (untimed(pd.read_csv(place / table)) for place in (out, unbroken.path))
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert not list(out.rglob("checkpoints-*"))


@pytest.mark.cpu("it changes the number of CPU devices")
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
def test_a_sweep_survives_kill_and_ctrl_c_and_other_device_counts(tmp_path, unbroken):
    for stop, devices, delay in ((signal.SIGKILL, 2, 0.03), (signal.SIGINT, 1, 0)):
        process = launch(tmp_path, devices=devices)
        wait_for_a_later_checkpoint(process, tmp_path)
        time.sleep(delay)
        process.send_signal(stop)
        process.communicate(timeout=60)
        assert not (tmp_path / "metrics.csv").exists()
    assert "resuming at step" in finish(launch(tmp_path, devices=4, checkpoint_seconds=60))
    assert_same_results(tmp_path, unbroken)


def test_a_sweep_stopped_between_saving_two_seeds_ends_the_same(tmp_path, unbroken, monkeypatch):
    rename = Path.replace

    def fail_on_the_second_seed(path, target):
        if Path(target).name == "seed-1":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", fail_on_the_second_seed)
        run_sweep(TINY, plant(), seeds=3, epochs=12, out=tmp_path, progress=False, report=False)
    assert SweepFolder(tmp_path).seeds("tiny") == [0]
    run_sweep(TINY, plant(), seeds=3, epochs=12, out=tmp_path, progress=False, report=False)
    assert_same_results(tmp_path, unbroken)


@pytest.mark.cpu("two processes cannot share one accelerator as two hosts")
@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives on Windows")
def test_two_hosts_share_the_seeds_and_resume_after_one_is_killed(tmp_path, unbroken):
    first, second = launch_job(tmp_path)
    try:
        wait_for_a_later_checkpoint(first, tmp_path)
    finally:
        for process in (second, first):  # as a scheduler ends a job that has lost a task
            process.kill()
            process.communicate()
    assert not (tmp_path / "metrics.csv").exists()
    logs = [finish(process) for process in launch_job(tmp_path, checkpoint_seconds=60)]
    assert "resuming at step" in logs[0]
    assert "2 x cpu" in logs[0]
    assert_same_results(tmp_path, unbroken)


def test_importing_changes_no_jax_setting_and_help_imports_no_jax():
    program = """
import sys, jaxfault.cli
jaxfault.cli.main(["sweep", "--help"], standalone_mode=False)
jaxfault.cli.main(["--help"], standalone_mode=False)
assert not {"jax", "pandas"} & set(sys.modules)
import os, jax
before = dict(jax.config.values), os.environ.get("XLA_FLAGS")
from jaxfault import *
assert (dict(jax.config.values), os.environ.get("XLA_FLAGS")) == before
configure()
import joblib
assert jax.device_count("cpu") == joblib.cpu_count(only_physical_cores=True)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_main_job_runs_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")
    plant().to_csv(tmp_path / "plant.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "jaxfault.sweep",
        "--model",
        "mlp",
        "--seeds",
        "2",
        "--data",
        "plant.csv",
    ]
    done = subprocess.run(
        [*command, "--window", "5", "--epochs", "8"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    scores = pd.read_csv(tmp_path / "runs/plant/metrics.csv").macro_f1
    assert f"{scores.mean():.4f} ± {scores.std():.4f}" in done.stdout
    assert scores.min() > 0.8
    assert "100%" in done.stderr
    assert any((Path(os.environ["JAXFAULT_CACHE"]) / "compiled").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model ctkn", "Did you mean 'ctkan'"),
        ("--set grid", "KEY=VALUE"),
        ("--set gird=3", "Did you mean 'grid'"),
        ("--seeds 0", "from 1 to"),
        ("--epochs 0", "epochs cannot be 0"),
        ("--quick --epochs 3", "both set the length"),
        ("--window 61", "61"),
        ("--data missing.csv", "missing.csv"),
        ("--model sau-pga --window 5 --set priors=missing.csv", "missing.csv"),
        pytest.param("--device tpu", "No tpu was found", marks=pytest.mark.cpu("it must find no TPU")),
        ("--out plant.csv", "is a file"),
    ],
)
def test_bad_input_gives_one_message_and_status_2_and_writes_nothing(
    tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    plant().to_csv("plant.csv", index=False)
    result = CliRunner().invoke(main, ["sweep", "--data", "plant.csv", *arguments.split()])
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["plant.csv"]
