"""The JAX settings that the command uses. Importing jaxfault changes none."""

import os
import warnings
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import jax
from filelock import FileLock
from joblib import cpu_count

from jaxfault import __version__
from jaxfault.cache import cache_folder
from jaxfault.errors import InputError, unknown_name

DEVICES = ("cpu", "gpu", "tpu")
CACHE_BYTES = 2**30


def configure(device: str | None = None, *, distributed: bool = False) -> None:
    """Give JAX a device for each CPU core, and keep compiled programs between runs.

    Call it before any other use of JAX. `device` insists on `cpu`, `gpu` or `tpu`; by default JAX takes the
    best that it finds. `distributed` joins this process to the others of a job, through `jax.distributed`.
    """
    if device is not None and device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    if not jax.config.values["jax_compilation_cache_dir"]:
        _keep_compiled_programs(cache_folder("compiled"))
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if jax.config.values["jax_num_cpu_devices"] < 0:
        try:
            # joblib's count heeds a container's quota as well as the process's affinity.
            jax.config.update("jax_num_cpu_devices", cpu_count(only_physical_cores=True))
        except RuntimeError:
            raise InputError(
                "JAX has already started its devices. Call jaxfault.configure() first."
            ) from None
    if distributed:
        _join_job()
    if device is not None and (found := jax.default_backend()) != device:
        raise InputError(
            f"No {device} was found, only a {found}. Install JAX's {device} build, or leave the device out."
        )


def _keep_compiled_programs(folder: Path) -> None:
    # JAX writes an entry and then its time of use. An entry without one was cut off by a kill or a full disk,
    # and JAX would never write it again. The lock is the one that JAX's writers hold.
    with suppress(OSError), FileLock(folder / ".lockfile", timeout=1):
        for entry in list(folder.glob("*-cache")):
            if not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
                entry.unlink()
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # A program that finds no room in the cache is only compiled again next time.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache entry.*No space left")


def _is_alone_on_its_host() -> bool:
    """Whether Open MPI or Slurm has started no other process of the job on this host."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ:
        return os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    hosts = os.environ.get("SLURM_STEP_NUM_NODES")
    return hosts is not None and hosts == os.environ.get(
        "SLURM_STEP_NUM_TASKS", os.environ.get("SLURM_NTASKS")
    )


def _join_job() -> None:
    count, index = (os.environ.get(name) for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
    # Left to choose, JAX gives each process of Slurm or Open MPI one GPU. An empty choice hides none.
    every_gpu = _is_alone_on_its_host() and not os.environ.get("JAX_LOCAL_DEVICE_IDS")
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None,
            process_id=int(index) if index else None,
            local_device_ids=[] if every_gpu else None,
        )
    except ValueError as error:
        raise InputError(
            f"This process cannot join a job ({error}). Outside Slurm, Open MPI and Cloud TPU, "
            "set JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID."
        ) from None


def environment() -> dict[str, str]:
    """The devices and versions in use. Results record them, and nothing compares them."""
    devices = jax.devices()
    versions = {name: version(name) for name in ("jax", "flax", "optax", "numpy")}
    return {"devices": f"{len(devices)} x {devices[0].device_kind}", "jaxfault": __version__} | versions
