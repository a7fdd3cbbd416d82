"""A trained network, or several seeds of one, as a detector."""

import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Float

from jaxfault.errors import InputError
from jaxfault.models import Model, get_model, restore_model
from jaxfault.models.own import mismatch, names_a_file
from jaxfault.monitor.bundle import Bundle, NetworkSettings
from jaxfault.monitor.detector import Batch, Verdicts
from jaxfault.monitor.ensemble import Ensemble
from jaxfault.monitor.novelty import Profiles
from jaxfault.stats.arrays import entropy, log_softmax

WEIGHTS, PROFILES, PROBE = "weights/", "profiles/", "probe/"  # how the names of a bundle's arrays begin


class Classifier:
    def __init__(
        self, ensemble: Ensemble, settings: NetworkSettings, profiles: Profiles, normal: int | None
    ) -> None:
        self.ensemble, self.settings, self.profiles, self.normal = ensemble, settings, profiles, normal
        # The distance catches a fault that the network has never seen, and takes for normal.
        self.statistic_names = () if normal is None else ("log_odds", "distance")

    def judge(self, windows: Batch) -> Verdicts:
        records, temperature = self.records(windows), self.settings.temperature
        saved = records.dtype.names or ()
        log_p = log_softmax(records["logits"].T.astype(float), temperature)
        likeliest, features = log_p.argmax(0), self.profiles.features(windows)
        beliefs = {
            "confidence": np.exp(log_p.max(0)),
            "entropy": records["entropy"] if "entropy" in saved else entropy(np.exp(log_p)),
            "variance": records["variance"] if "variance" in saved else np.zeros(len(windows)),
        }
        statistics = np.empty((len(windows), 0))
        if self.normal is not None:
            if "detection" in saved:
                log_odds = records["detection"] / temperature
            else:
                log_odds = np.logaddexp.reduce(np.delete(log_p, self.normal, 0)) - log_p[self.normal]
            beliefs["fault_probability"] = np.exp(-np.logaddexp(0, -log_odds))
            statistics = np.stack([log_odds, self.profiles.distance(features, self.normal)], 1)
        doubtful = beliefs["confidence"] < self.settings.review_below
        return Verdicts(
            statistics, likeliest, self.profiles.novelty(features, likeliest) > 1, doubtful, beliefs
        )

    def contributions(self, windows: Batch) -> Float[np.ndarray, "window sensor"]:
        return self.profiles.contributions(windows)

    def records(self, windows: Batch) -> np.ndarray:
        muted = np.array(self.settings.muted, int)
        inputs = np.insert(windows, muted - np.arange(len(muted)), 0, axis=2) if len(muted) else windows
        return self.ensemble.records(inputs, self.settings.temperature)


def load_classifier(bundle: Bundle, settings: NetworkSettings, own: Model | str | None) -> Classifier:
    def arrays(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): x for name, x in bundle.arrays.items() if name.startswith(prefix)}

    given = (get_model(own) if names_a_file(own) else None) if isinstance(own, str) else own
    model, manifest = restore_model(settings.name, settings.identity, given), bundle.manifest
    ensemble = Ensemble(
        model, len(manifest.classes), settings.seeds, unflatten_dict(arrays(WEIGHTS), sep="/")
    )
    classifier = Classifier(ensemble, settings, Profiles(**arrays(PROFILES)), manifest.normal)
    probe = arrays(PROBE)
    if model.is_own and (
        reason := mismatch(
            lambda: classifier.records(probe["windows"])["logits"],
            probe["logits"],
            model.recipe.prediction_precision,
        )
    ):
        raise InputError(
            f"{model.name} is not the network that {bundle.path} was exported from. {reason}. "
            "Give the code as it was then, or train and export it again."
        )
    return classifier
