"""What each metric is called, which way it is better, and how it is shown."""

import re
from dataclasses import dataclass, replace

from jaxfault.text import folded

MARGIN_OF_A_SHARE = 0.005
MARGIN_OF_THE_MEAN = 0.05  # for a metric with no natural scale, as a part of the reference's mean


@dataclass(frozen=True)
class Metric:
    label: str
    higher_is_better: bool | None = None
    is_share: bool = False  # a fraction, shown in percent


METRICS = {
    "accuracy": Metric("Accuracy", True, True),
    "macro_f1": Metric("Macro-F1", True, True),
    "weighted_f1": Metric("Weighted F1", True, True),
    "precision": Metric("Precision", True, True),
    "recall": Metric("Recall", True, True),
    "nll": Metric("NLL", False),
    "brier": Metric("Brier", False),
    "ece": Metric("ECE", False, True),
    "mce": Metric("MCE", False, True),
    "classwise_ece": Metric("Class-wise ECE", False, True),
    "detection_rate": Metric("Detection rate", True, True),
    "false_alarm_rate": Metric("False alarms", False, True),
    "correct_diagnosis_rate": Metric("Correct diagnoses", True, True),
    "delay_samples": Metric("Delay in rows", False),
    "delay_time": Metric("Delay", False),
    "missed_events": Metric("Missed events", False),
    "validation_macro_f1": Metric("Validation, macro-F1", True, True),
    "validation_loss": Metric("Validation loss", False),
    "train_seconds": Metric("Training (s)", False),
    "predict_seconds": Metric("Prediction (s)", False),
    "size_bytes": Metric("Size (bytes)", False),
    "unseen_auroc": Metric("AUROC, by novelty", True, True),
    "unseen_auroc_confidence": Metric("AUROC, by confidence", True, True),
    "unseen_called_unknown": Metric("Unseen, called unknown", True, True),
    "known_called_unknown": Metric("Known, called unknown", False, True),
    # What other frameworks' tables often hold.
    "f1": Metric("F1", True, True),
    "auc": Metric("AUC", True, True),
    "auroc": Metric("AUROC", True, True),
    "balanced_accuracy": Metric("Balanced accuracy", True, True),
    "error_rate": Metric("Error rate", False, True),
    "loss": Metric("Loss", False),
    "log_loss": Metric("Log loss", False),
}
UNSEEN = ("unseen_auroc", "unseen_auroc_confidence", "unseen_called_unknown", "known_called_unknown")
DAMAGE_LEVELS = {
    "noise": "Noise in SDs",
    "missing": "Share of sensors",
    "frozen": "Share of sensors",
    "drift": "Final drift in SDs",
}


def column_key(name: str) -> str:
    """One spelling of a column's name: "Macro-F1 (%)" gives "macro_f1"."""
    return re.sub(r"[\W_]+", "_", folded(name)).strip("_")


def metric_named(key: str) -> Metric:
    if key.endswith("_raw") and (scaled := METRICS.get(key.removesuffix("_raw"))):
        return replace(scaled, label=f"{scaled.label}, unscaled")
    if damaged := re.fullmatch(rf"macro_f1_({'|'.join(DAMAGE_LEVELS)})_(.+)", key):
        return Metric(f"Macro-F1, {damaged[1]} {damaged[2].replace('_', '.')}", True, True)
    return METRICS.get(key, Metric(key))
