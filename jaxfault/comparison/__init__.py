"""Comparing models over paired seeds and over test runs. Nothing here needs JAX."""
