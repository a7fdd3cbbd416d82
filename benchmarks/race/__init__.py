"""jaxfault against its rivals, side by side: `python -m benchmarks.race --help`."""
