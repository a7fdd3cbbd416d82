"""The sweep folder, and the scores that follow from the predictions in it. Nothing here needs JAX."""
