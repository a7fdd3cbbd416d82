"""Two classifiers of fixed features, fitted without gradients and kept as plain arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxfault.layers.activations import arcsinh

Constants = dict[str, Any]

MOST_FEATURES = 2000  # the discriminant's covariance grows with their square
SHRINKAGE = 0.05
TREES, LEAVES, DEPTH = 64, 256, 20
TRIED_SHARE, MOST_TRIED = 0.15, 128  # of the features, at each split


def fit_experts(
    features: Float[np.ndarray, "window feature"], labels: Int[np.ndarray, " window"], classes: int
) -> Constants:
    """A shrunk linear discriminant and extremely randomised trees, with every class equally likely."""
    centre, spread = features.mean(0), features.std(0) + 1e-3
    x, counts = np.arcsinh((features - centre) / spread), np.bincount(labels, minlength=classes)
    means = np.eye(classes, dtype=x.dtype)[labels].T @ x / np.maximum(counts, 1)[:, None]
    within = x - means[labels]
    kept = np.sort(
        np.argsort(within.var(0) / (x.var(0) + 1e-9) - (x.var(0) > 0), kind="stable")[:MOST_FEATURES]
    )
    x, means, within = x[:, kept], means[:, kept], within[:, kept]

    covariance = (within.T @ within).astype(float) / len(x)
    ridge = SHRINKAGE * np.trace(covariance) / len(kept) + 1e-6
    weights = np.linalg.solve(covariance + ridge * np.eye(len(kept)), means.T)
    bias = np.where(counts > 0, -(means * weights.T).sum(1) / 2, -1e9)
    linear = {"centre": centre[kept], "spread": spread[kept], "weights": weights, "bias": bias}
    return (
        {name: own.astype(np.float32) for name, own in linear.items()}
        | {"kept": kept.astype(np.int32)}
        | _forest(x, labels, classes)
    )


def _forest(x: np.ndarray, labels: np.ndarray, classes: int) -> Constants:
    """Arrays of `tree node`. A leaf is its own child, so that every walk takes `DEPTH` steps."""
    from sklearn.ensemble import ExtraTreesClassifier

    tried = int(np.clip(TRIED_SHARE * x.shape[1], 1, MOST_TRIED))
    forest = ExtraTreesClassifier(
        TREES,
        max_features=tried,
        max_depth=DEPTH,
        max_leaf_nodes=LEAVES,
        class_weight="balanced",
        random_state=0,
        n_jobs=-1,
    ).fit(x, labels)
    shape = TREES, max(tree.tree_.node_count for tree in forest)
    feature, children = np.zeros(shape, np.int32), np.zeros((*shape, 2), np.int32)
    threshold, votes = np.zeros(shape, np.float32), np.zeros((*shape, classes), np.float16)
    for i, tree in enumerate(own.tree_ for own in forest):
        nodes, below = np.arange(tree.node_count), np.stack([tree.children_left, tree.children_right], 1)
        feature[i, nodes], threshold[i, nodes] = tree.feature.clip(0), tree.threshold
        children[i, nodes] = np.where(below < 0, nodes[:, None], below)
        votes[i, nodes[:, None], forest.classes_] = tree.value[:, 0]
    return {"feature": feature, "threshold": threshold, "children": children, "votes": votes}


def opinions(experts: Constants, features: Float[Array, "batch feature"]) -> Float[Array, "2 batch class"]:
    """The probabilities of the discriminant and of the forest."""
    x = arcsinh((features[:, experts["kept"]] - experts["centre"][None]) / experts["spread"][None])
    linear = jax.nn.softmax(jnp.matmul(x, experts["weights"], precision="float32") + experts["bias"][None])
    trees = np.arange(len(experts["feature"]))[None]

    def descend(_: Any, nodes: Int[Array, "batch tree"]) -> Array:
        values = jnp.take_along_axis(
            x, jnp.asarray(experts["feature"])[trees, nodes], axis=1, mode="promise_in_bounds"
        )
        goes_right = values > jnp.asarray(experts["threshold"])[trees, nodes]
        return jnp.asarray(experts["children"])[trees, nodes, goes_right.astype(jnp.int32)]

    leaves = jax.lax.fori_loop(0, DEPTH, descend, jnp.zeros((len(x), trees.size), jnp.int32))
    return jnp.stack([linear, jnp.asarray(experts["votes"])[trees, leaves].astype(jnp.float32).mean(1)])
