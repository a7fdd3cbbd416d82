"""The training loss. A part that a recipe or a network does not have adds nothing."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxfault.layers.dropout import acts
from jaxfault.models import Outputs, Recipe


def training_loss(
    outputs: Outputs,
    labels: Int[Array, " batch"],
    class_counts: Int[Array, " class"],
    normal: int | None,
    recipe: Recipe,
) -> Float[Array, ""]:
    """Two cross-entropies and two penalties. `outputs` lead with an axis of dropout passes."""
    labels = jnp.broadcast_to(labels, outputs.logits.shape[:2])
    weights = (class_counts[labels] / class_counts.max()) ** -recipe.class_weight_power
    loss = jnp.average(
        optax.softmax_cross_entropy_with_integer_labels(outputs.logits, labels), weights=weights
    )
    if outputs.detection is not None:
        faulty = jnp.ones_like(labels) if normal is None else labels != normal
        loss += optax.sigmoid_binary_cross_entropy(outputs.detection, faulty).mean()
    probabilities = jax.nn.softmax(outputs.logits)
    if acts(recipe.variance_penalty):
        loss += recipe.variance_penalty * probabilities.var(0).sum(-1).mean()
    if acts(recipe.attention_penalty) and outputs.exposure is not None:
        loss += recipe.attention_penalty * (probabilities.max(-1) * outputs.exposure).mean()
    return loss
