import numpy as np
import pytest
from scipy.stats import binomtest

from set_lm.scoring.baselines import intervals_and_baselines
from set_lm.scoring.intervals import wilson_interval
from set_lm.tasks.classification import SINGLE_LABEL, Classification

TASK = Classification(["a", "b"], SINGLE_LABEL, None)


def answers(right):
    return [{"gold": "ab"[row % 2], "label": "ab"[(row + (not is_right)) % 2]} for row, is_right in enumerate(right)]


def perspective(runs, tfidf):
    scores = {"test": [TASK.score("test", answers(run)) for run in runs]}
    return intervals_and_baselines(TASK, "accuracy", scores, {"tfidf": {"test": answers(tfidf)}})


@pytest.mark.parametrize(("right", "size"), [(0, 5), (7, 20), (20, 20), (800, 872)])
def test_wilsons_interval_equals_scipys(right, size):
    assert wilson_interval(right / size, size) == pytest.approx(binomtest(right, size).proportion_ci(method="wilson"))


def test_a_perfect_score_on_few_examples_is_not_certain():
    intervals = perspective([[True] * 20], [True] * 20)["intervals"]["test"]
    assert list(intervals) == ["accuracy", "macro_f1", "matthews_correlation"]
    for low, high in intervals.values():
        assert 0.8 < low < 0.85 and high == 1


def test_a_score_of_zero_on_few_examples_is_not_certain():
    low, high = perspective([[False] * 20], [True] * 20)["intervals"]["test"]["macro_f1"]
    assert low == 0 and 0.15 < high < 0.2


def test_the_lead_is_paired_and_the_kept_run_has_its_own_interval():
    place = np.arange(400)
    entries = perspective([place >= 180, place >= 190], place >= 200)
    lead, (low, high) = entries["lead_over_tfidf"]["test"], entries["intervals"]["test"]["accuracy"]
    assert lead["difference"] == pytest.approx(15 / 400)
    assert 0 < lead["interval"][0] < 15 / 400 < lead["interval"][1] < 0.06
    assert low < entries["baselines"]["tfidf"]["test"]["accuracy"] == 0.5 < high  # unpaired, the lead would not show
    assert entries["best_run_intervals"]["test"]["accuracy"] == pytest.approx(wilson_interval(0.55, 400))
