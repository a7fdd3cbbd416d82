import pandas as pd
import pytest

from benchmarks import findings


def test_the_findings_tables_are_those_of_the_committed_scores():
    assert findings.page() == findings.PAGE.read_text(encoding="utf-8")


def test_the_late_gain_is_what_the_last_third_adds_to_the_best_score():
    curve = pd.DataFrame({"step": [1, 2, 3, 4, 5, 6], "validation_macro_f1": [0.5, 0.7, 0.8, 0.6, 0.9, 0.85]})
    assert findings.late_gain(curve) == pytest.approx(0.1)
