"""PyTorch's products at full speed on any x86 processor.

Its matrix library, MKL, takes a slow path unless the processor is Intel's. A two-line library that says it is
doubles MKL's rate on AMD, to about that of oneDNN, for every operation and for `torch.compile`.
"""

import platform
import shutil
import subprocess
import sys
from functools import cache

from jaxfault.cache import cache_folder

SOURCE = "int mkl_serv_intel_cpu_true(void) { return 1; }\nint mkl_serv_intel_cpu(void) { return 1; }\n"
# glibc otherwise returns large blocks to the system after every step, and faults them in again.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


@cache
def tuned_environment() -> dict[str, str]:
    """The variables for a process that runs PyTorch at its best."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("cc"):
        print("MKL is left as it is, so PyTorch's products may be slow on an AMD processor.", file=sys.stderr)
        return ALLOCATOR
    library = cache_folder("benchmarks") / "any_vendor.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=SOURCE, text=True, check=True
        )
    return ALLOCATOR | {"LD_PRELOAD": str(library)}
