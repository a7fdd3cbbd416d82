"""From one seed's saved predictions to its rows in the tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfault.results.predictions import Truth
from jaxfault.stats import calibration_scores, class_scores, confusion_matrix, detection_scores
from jaxfault.stats.calibration import mean_nll

CALIBRATION = ("nll", "brier", "ece", "mce", "classwise_ece", "entropy")
# The columns that the table has even where every seed has diverged.
PROMISED = ("accuracy", "macro_f1", "weighted_f1", "precision", "recall", "temperature", *CALIBRATION)


def rescored(result: dict[str, Any]) -> dict[str, Any]:
    """A result of format 1, whose means also counted classes that the test does not hold."""
    if "confusion" not in result:
        return result
    metrics, columns = _class_scores(np.array(result["confusion"]["classes"]))
    classes = [
        row | {name: own[i].item() for name, own in columns.items()}
        for i, row in enumerate(result["classes"])
    ]
    return result | {"metrics": result["metrics"] | metrics, "classes": classes}


def validation_scores(labels: np.ndarray, logits: np.ndarray) -> dict[str, float]:
    """What settings are chosen by. The loss is before temperature scaling, as it is during training."""
    confusion = confusion_matrix(labels, logits.argmax(1), logits.shape[1])
    return {
        "validation_macro_f1": class_scores(confusion).macro_f1,
        "validation_loss": mean_nll(labels, logits),
    }


def score_predictions(
    truth: Truth, records: np.ndarray, temperature: float, classes: Sequence[str], normal: int | None
) -> dict[str, Any]:
    """`metrics` over the test split, a row for each of the `classes`, and the `confusion` matrices."""
    predicted = records["logits"].argmax(1)
    labels, logits = truth.test_labels[truth.scored], records["logits"][truth.scored]
    confusion = confusion_matrix(labels, predicted[truth.scored], len(classes))
    metrics, columns = _class_scores(confusion)
    metrics["temperature"] = temperature

    saved = records.dtype.names or ()
    for suffix, divisor in (("", temperature), ("_raw", 1.0)):
        calibration = calibration_scores(labels, logits=logits, temperature=divisor)
        metrics |= {name + suffix: getattr(calibration, name) for name in CALIBRATION}
        columns["ece" + suffix] = calibration.class_ece
    # With several passes, the entropy is that of their mean probabilities, which was saved with the variance.
    metrics |= {
        name: float(records[name][truth.scored].mean(dtype=float))
        for name in saved
        if name not in ("logits", "detection")
    }

    by_class = [
        {"label": name} | {column: values[label].item() for column, values in columns.items()}
        for label, name in enumerate(classes)
    ]
    matrices = {"classes": confusion.tolist()}
    if normal is not None:
        alarm = records["detection"] > 0 if "detection" in saved else None
        detection = detection_scores(
            truth.labels,
            predicted,
            truth.stretches,
            at=truth.at,
            times=truth.times,
            alarm=alarm,
            normal=normal,
        )
        metrics |= detection.overall._asdict()
        matrices["detection"] = detection.confusion.tolist()
        for label in detection.by_fault.keys() & range(len(classes)):  # other data may have more classes
            by_class[label] |= detection.by_fault[label]._asdict()
    return {"metrics": metrics, "classes": by_class, "confusion": matrices}


def _class_scores(confusion: np.ndarray) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    scores = class_scores(confusion)
    metrics = dict(
        zip(("accuracy", "macro_f1", "weighted_f1", "precision", "recall"), scores[:5], strict=True)
    )
    return metrics, {name: getattr(scores, name) for name in ("support", "precision", "recall", "f1")}
