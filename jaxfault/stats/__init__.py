"""Scores for any framework's predictions: NumPy in, NumPy out. Classes are numbered from 0."""

from jaxfault.stats.calibration import Calibration, calibration_scores, fit_temperature
from jaxfault.stats.classification import ClassScores, class_scores, confusion_matrix
from jaxfault.stats.detection import Detection, DetectionScores, detection_scores
from jaxfault.stats.paired import PairedTest, holm, paired_test
from jaxfault.stats.ranks import Friedman, friedman_test
from jaxfault.stats.resampling import Interval, bootstrap_runs
from jaxfault.stats.uncertainty import hard_subset, pass_uncertainty, selective_risk

__all__ = [
    "Calibration",
    "ClassScores",
    "Detection",
    "DetectionScores",
    "Friedman",
    "Interval",
    "PairedTest",
    "bootstrap_runs",
    "calibration_scores",
    "class_scores",
    "confusion_matrix",
    "detection_scores",
    "fit_temperature",
    "friedman_test",
    "hard_subset",
    "holm",
    "paired_test",
    "pass_uncertainty",
    "selective_risk",
]
