"""The JAX settings that the command uses. Importing jaxfault changes none."""

import jax

from jaxfault.cache import cache_folder


def configure() -> None:
    """Give JAX a device for each CPU core, and keep compiled programs between runs."""
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
