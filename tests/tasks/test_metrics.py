import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn

from set_lm.tasks.metrics import LabelSets, score

ORACLES = {
    "accuracy": sklearn.accuracy_score,
    "f1": sklearn.f1_score,
    "macro_f1": lambda *values: sklearn.f1_score(*values, average="macro"),
    "matthews_correlation": sklearn.matthews_corrcoef,
    "mae": sklearn.mean_absolute_error,
    "rmse": sklearn.root_mean_squared_error,
    "pearson": lambda *values: stats.pearsonr(*values)[0],
    "spearmanr": lambda *values: stats.spearmanr(*values)[0],
}


@pytest.mark.parametrize("metric", ORACLES)
def test_metrics_equal_scikit_learns_and_scipys_also_when_resampled(metric):
    generator = np.random.default_rng(0)
    gold, predicted = generator.integers(2 if metric == "f1" else 4, size=(2, 200))
    weights = generator.integers(3, size=200)
    assert score(metric, gold, predicted) == pytest.approx(ORACLES[metric](gold, predicted))
    assert score(metric, gold, predicted, weights) == pytest.approx(
        ORACLES[metric](gold.repeat(weights), predicted.repeat(weights))
    )


def test_multi_label_metrics_equal_scikit_learns_also_when_resampled():
    generator = np.random.default_rng(0)
    gold, predicted = generator.random((2, 200, 4)) < [0.5, 0.2, 0.02, 0]
    sets = LabelSets(*([set(np.flatnonzero(row)) for row in one] for one in (gold, predicted)), list("abcd"))
    for weights in (None, generator.integers(3, size=200).astype(float)):
        for average in ("macro", "micro"):
            expected = sklearn.f1_score(gold, predicted, average=average, sample_weight=weights, zero_division=np.nan)
            assert sets.score(f"{average}_f1", weights) == pytest.approx(expected)
        exact = sklearn.accuracy_score(gold, predicted, sample_weight=weights)
        assert sets.score("exact_match", weights) == pytest.approx(exact)
    first = sets.details("example")["classes"]["a"]
    assert (first["f1"], first["support"]) == (sklearn.f1_score(gold[:, 0], predicted[:, 0]), gold[:, 0].sum())
    assert (
        LabelSets([{0}, {1}], [set(), set()], ["a", "b"]).details("row")["warning"] == "predicts no label for every row"
    )


@pytest.mark.parametrize("metric", ["pearson", "spearmanr"])
def test_a_bootstrap_sample_that_repeats_one_example_has_no_correlation(metric):
    values = np.array([1.5, 2.5, 9.1])
    assert score(metric, values, values, np.array([0.0, 3.0, 0.0])) == 0
