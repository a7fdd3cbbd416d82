"""From files to runs, and from runs to split, scaled windows."""

from jaxfault.data.dataset import Dataset, Finding, Run
from jaxfault.data.sources import from_arrays, load
from jaxfault.data.split.plan import SPLITS
from jaxfault.data.split.summary import Summary, check
from jaxfault.data.split.windows import Windows, make_windows

__all__ = [
    "SPLITS",
    "Dataset",
    "Finding",
    "Run",
    "Summary",
    "Windows",
    "check",
    "from_arrays",
    "load",
    "make_windows",
]
