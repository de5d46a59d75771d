"""95% intervals for scores, from a bootstrap over the scored examples."""

from collections.abc import Collection
from statistics import NormalDist

import numpy as np

from set_lm.tasks.task import Scores

_MOST_SAMPLES, _LEAST_SAMPLES = 2000, 200
_MOST_DRAWS = 20_000_000  # a large split gets fewer samples, as its interval is narrow anyway
_Z = NormalDist().inv_cdf(0.975)


def resampled_scores(scores: Scores, metrics: Collection[str]) -> dict[str, np.ndarray]:
    """Each metric on each bootstrap sample. Every model gets the same samples, so that they can be paired."""
    generator, size = np.random.default_rng(0), len(scores.errors)
    count = min(max(_MOST_DRAWS // size, _LEAST_SAMPLES), _MOST_SAMPLES)
    samples = (np.bincount(generator.integers(size, size=size), minlength=size).astype(float) for _ in range(count))
    values = [[scores.resampled(metric, weights) for metric in metrics] for weights in samples]
    return dict(zip(metrics, np.transpose(values), strict=True))


def mean_over_runs(runs: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {metric: np.mean([run[metric] for run in runs], axis=0) for metric in runs[0]}


def central_interval(values: np.ndarray) -> list[float]:
    return np.quantile(values, [0.025, 0.975]).tolist()


def wilson_interval(share: float, size: int) -> list[float]:
    """Wilson's interval for a share of `size` examples."""
    centre = share * size + _Z**2 / 2
    radius = _Z * (size * share * (1 - share) + _Z**2 / 4) ** 0.5
    return [max((centre - radius) / (size + _Z**2), 0.0), min((centre + radius) / (size + _Z**2), 1.0)]


def score_intervals(runs: list[Scores], resampled: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """The interval of each metric's mean over `runs`, given that mean on each bootstrap sample.

    A bootstrap is too sure of a few examples: if all 20 answers are right, so are those of every sample. Wilson's
    interval has no such fault, so it serves for the share of right answers, and for a score of 0 or 1 that equals it.
    """
    share_right = float(np.mean([run.errors == 0 for run in runs]))
    intervals = {}
    for metric, values in resampled.items():
        mean = float(np.mean([run.metrics[metric] for run in runs]))
        low, high = central_interval(values)
        is_share = not runs[0].is_regression and np.isclose(mean, share_right, rtol=0, atol=1e-12)
        if is_share and (metric in ("accuracy", "exact_match") or mean in (0, 1)):
            low, high = wilson_interval(mean, len(runs[0].errors))
        intervals[metric] = [min(low, mean), max(high, mean)]  # macro-F1 of rare classes is biased in every sample
    return intervals
