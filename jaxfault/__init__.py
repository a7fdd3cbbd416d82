"""Industrial fault diagnosis in JAX and Flax."""
