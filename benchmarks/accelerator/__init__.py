"""All that there is to measure on a GPU or TPU, in one short command: `python -m benchmarks.accelerator`."""
