"""From files to runs, and from runs to split, scaled windows."""

from jaxfault.data.runs import Dataset, Finding, Run
from jaxfault.data.sources import load
from jaxfault.data.windows import Windows, make_windows

__all__ = ["Dataset", "Finding", "Run", "Windows", "load", "make_windows"]
