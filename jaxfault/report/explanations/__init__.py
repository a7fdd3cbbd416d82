"""The figures of `jaxfault explain`. Each draws one of an explanation's tables, and nothing else."""
