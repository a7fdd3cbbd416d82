"""Where simulated runs, downloads and compiled programs are kept between commands."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """A folder of the user's cache, which `JAXFAULT_CACHE` moves."""
    folder = Path(os.environ.get("JAXFAULT_CACHE") or user_cache_path("jaxfault")) / name
    # Private, because whoever can write a compiled program can run code as its reader.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
