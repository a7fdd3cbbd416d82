"""How well the features that a network's head reads keep the classes apart."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_samples

from jaxfault.explain.survey import Survey
from jaxfault.explain.tables import Tables, long_table

Points = Float[np.ndarray, "window feature"]

COMPONENTS, PERPLEXITY = 50, 30


def feature_tables(survey: Survey) -> Tables:
    """The first seed's t-SNE, and every seed's silhouettes, both of the leading principal components."""
    reduced = [principal_components(features) for features in np.asarray(survey.inside.features)]
    can_score = 1 < len(survey.sampler.classes) < len(survey.labels)
    silhouettes = np.stack(
        [silhouette_samples(x, survey.labels) if can_score else np.full(len(x), np.nan) for x in reduced]
    )
    x, y = embed(reduced[0]).T
    return {
        "features": pd.DataFrame(survey.window_columns()).assign(x=x, y=y),
        "features_silhouette": long_table(
            {"seed": survey.sampler.seeds, "label": survey.class_names},
            silhouette=survey.class_means(silhouettes),
        ),
    }


def principal_components(features: Points) -> Points:
    if not np.ptp(features, axis=0).any():  # a dead network has no direction to find
        return np.zeros((len(features), 1))
    return PCA(min(COMPONENTS, *features.shape), svd_solver="covariance_eigh").fit_transform(
        features.astype(float)
    )


def embed(points: Points) -> Float[np.ndarray, "window 2"]:
    """t-SNE. Points that already lie in a plane are shown as they are."""
    if points.shape[1] <= 2:
        return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    return TSNE(perplexity=min(PERPLEXITY, (len(points) - 1) / 3), random_state=0).fit_transform(points)
