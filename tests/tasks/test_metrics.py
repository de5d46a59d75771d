import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn

from set_lm.tasks.metrics import score

ORACLES = {
    "accuracy": sklearn.accuracy_score,
    "f1": sklearn.f1_score,
    "macro_f1": lambda *values: sklearn.f1_score(*values, average="macro"),
    "matthews_correlation": sklearn.matthews_corrcoef,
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
