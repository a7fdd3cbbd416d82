"""The JAX settings that the command uses. Importing jaxfault changes none."""

import os
from importlib.metadata import version

import jax
from joblib import cpu_count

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
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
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


def _join_job() -> None:
    count, index = (os.environ.get(name) for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None, process_id=int(index) if index else None
        )
    except ValueError as error:
        raise InputError(
            f"This process cannot join a job ({error}). Outside Slurm, Open MPI and Cloud TPU, "
            "set JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID."
        ) from None


def environment() -> dict[str, str]:
    """The devices and versions in use. Results record them, and nothing compares them."""
    devices = jax.devices()
    packages = ("jaxfault", "jax", "flax", "optax", "numpy")
    return {"devices": f"{len(devices)} x {devices[0].device_kind}"} | {
        name: version(name) for name in packages
    }
