"""Models: each is layers plus a recipe."""

from jaxfault.models.classic import Classic
from jaxfault.models.model import Model, Outputs, TrainingSample
from jaxfault.models.recipe import Recipe
from jaxfault.models.registry import MODELS, get_model, list_models, restore_model

__all__ = [
    "MODELS",
    "Classic",
    "Model",
    "Outputs",
    "Recipe",
    "TrainingSample",
    "get_model",
    "list_models",
    "restore_model",
]
