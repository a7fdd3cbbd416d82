"""Where a network's attention goes: between the rows of a window, and over sensors and time."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxfault.explain.probe import Probe
from jaxfault.explain.ranking import in_rank_order, rank_directions, ranking_checks, standing
from jaxfault.explain.survey import Survey, time_bins
from jaxfault.explain.tables import ALL, Tables, long_table, over_seeds
from jaxfault.models.prior_table import PRIORS
from jaxfault.stats.resampling import stratified_draws

Weights = Float[np.ndarray, "seed window item"]

SAMPLE_WINDOWS = 210  # tabled one by one


def attention_tables(probe: Probe, survey: Survey) -> Tables:
    inside = survey.inside
    tables: Tables = {}
    rows = np.arange(1 - probe.length, 1)  # 0 is the window's last
    if inside.self_attention is not None:
        tables |= _map_tables(survey, np.asarray(inside.self_attention), rows)
    if inside.sensor_attention is not None:
        tables |= _sensor_tables(probe, survey, np.asarray(inside.sensor_attention))
    if inside.time_attention is not None:
        weights, axis = np.asarray(inside.time_attention), {"row": rows}
        by_class = over_seeds("attention", survey.class_means(weights))
        tables["attention_time"] = long_table({"label": survey.class_names} | axis, **by_class)
        tables["attention_time_samples"] = _by_sample(survey, weights, axis)
    return tables


def _map_tables(survey: Survey, maps: Float[np.ndarray, "seed class query key"], rows: np.ndarray) -> Tables:
    bins = time_bins(len(rows))
    ends, sizes = [rows[block[-1]] for block in bins], [len(block) for block in bins]
    classes, square = {"label": survey.class_names}, {"query": ends, "key": ends}
    received = np.average(maps, axis=2, weights=sizes)
    return {
        "attention_map": long_table(square, **over_seeds("attention", maps.mean(1))),
        "attention_received": long_table(classes | {"row": ends}, **over_seeds("attention", received)),
        "attention_class_maps": long_table(classes | square, attention=maps.mean(0)),
    }


def _sensor_tables(probe: Probe, survey: Survey, weights: Weights) -> Tables:
    axis, names = {"sensor": survey.sampler.windows.dataset.sensors}, survey.class_names
    by_class, overall = survey.class_means(weights), weights.mean(1, dtype=float)
    intervals = over_seeds("attention", overall) | _over_runs(survey, weights.mean(0))
    tables = {
        "attention_sensors": long_table(
            {"label": names} | axis, **over_seeds("attention", by_class), **standing(by_class)
        ),
        **ranking_checks("attention_sensors", probe, survey.sampler, by_class, names),
        "attention_sensor_samples": _by_sample(survey, weights, axis),
        "attention_top": in_rank_order(long_table({"label": [ALL]} | axis, **intervals, **standing(overall))),
        **ranking_checks("attention_top", probe, survey.sampler, overall[:, None], [ALL]),
    }
    fitted = probe.variables.get("fitted", {})
    if names := [name for name in PRIORS if name in fitted and fitted[name].shape == overall.shape]:
        priors = np.stack([fitted[name] for name in names], axis=1)
        rho = (rank_directions(priors) * rank_directions(overall)[:, None]).sum(-1)
        correlations = {name: column[:, None] for name, column in over_seeds("spearman", rho).items()}
        tables["attention_priors"] = long_table(
            {"prior": names} | axis, value=priors[0], attention=overall.mean(0), **correlations
        )
    return tables


def _over_runs(survey: Survey, values: Float[np.ndarray, "window item"]) -> dict[str, np.ndarray]:
    """Columns for the 95% interval of the mean, from resampling each class's runs."""
    runs = pd.DataFrame(values).groupby([survey.labels, survey.window_columns()["run"]])
    strata = runs.size().index.get_level_values(0)
    draws = stratified_draws(strata)
    means = draws @ runs.sum().to_numpy() / (draws @ runs.size().to_numpy())[:, None]
    low, high = np.percentile(means, [2.5, 97.5], axis=0) if strata.has_duplicates else (np.nan, np.nan)
    return {"runs_low": np.asarray(low), "runs_high": np.asarray(high)}


def _by_sample(survey: Survey, weights: Weights, axis: dict) -> pd.DataFrame:
    """The first seed's weights on a few windows of each class."""
    each = max(SAMPLE_WINDOWS // len(survey.sampler.classes), 1)
    of_class = (np.flatnonzero(survey.labels == label) for label in survey.sampler.classes)
    kept = np.concatenate([windows[:: -(-len(windows) // each)] for windows in of_class])
    names = {name: column[kept, None] for name, column in survey.window_columns().items()}
    return long_table({"window": range(len(kept))} | axis, **names, attention=weights[0, kept])
