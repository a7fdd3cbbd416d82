"""How well windows of classes that were never trained are told from the others."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from jaxfault.data import Windows
from jaxfault.monitor.detector import windows_at
from jaxfault.monitor.novelty import fit_profiles
from jaxfault.stats.arrays import log_softmax

MOST_WINDOWS = 50_000  # evenly spaced


class UnseenScorer:
    """As in `diagnose`, a window is unknown if it lies beyond the limits of its likeliest class."""

    def __init__(
        self,
        own: Windows,
        test: Windows,
        ends: np.ndarray,
        unseen: Bool[np.ndarray, " window"],
        known: Bool[np.ndarray, " window"],
    ) -> None:
        used = np.isfinite(own.scale)
        self.profiles = fit_profiles(replace(own, series=own.series[:, used]))
        self.places = np.concatenate(
            [np.flatnonzero(x)[:: 1 + x.sum() // MOST_WINDOWS] for x in (unseen, known)]
        )
        self.unseen = unseen[self.places]
        batches = windows_at(test.series, ends[self.places], test.length)
        self.features = [self.profiles.features(batch[:, :, used]) for batch in batches]

    def __call__(self, records: np.ndarray, temperature: float) -> dict[str, float]:
        from sklearn.metrics import roc_auc_score

        log_p = log_softmax(records["logits"][self.places].T.astype(float), temperature)
        labels = np.split(log_p.argmax(0), np.cumsum([len(own) for own in self.features])[:-1])
        novelty = np.concatenate(list(map(self.profiles.novelty, self.features, labels)))
        scores = {"unseen_called_unknown": float((novelty[self.unseen] > 1).mean())}
        if not self.unseen.all():
            scores |= {
                "known_called_unknown": float((novelty[~self.unseen] > 1).mean()),
                "unseen_auroc": float(roc_auc_score(self.unseen, novelty)),
                "unseen_auroc_confidence": float(roc_auc_score(self.unseen, -log_p.max(0))),
            }
        return scores
