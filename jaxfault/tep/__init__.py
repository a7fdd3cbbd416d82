"""The Tennessee Eastman process of Downs and Vogel (1993), under two control schemes."""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so that sensor names come without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
