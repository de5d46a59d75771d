"""Whether a difference between two ways of training is real: its interval, and the verdict on it."""

import numpy as np

HELPS, HURTS, NO_DIFFERENCE, TOO_LITTLE_DATA = "helps", "hurts", "no difference", "too little data"
_DRAWS = 200_000


def paired_interval(by_repeat: np.ndarray, resampled: np.ndarray, comparisons: int = 1) -> list[float]:
    """An interval for a mean difference, from its value in each independent repeat and on each resampled test set.

    It adds the noise of the test set to that of the repeats. A few repeats give only a rough estimate of their own
    spread, so their noise is drawn from Student's t. By Bonferroni's rule, the intervals of all `comparisons` hold
    together with 95%.
    """
    generator = np.random.default_rng(0)
    noise = generator.normal(0, resampled.std(), _DRAWS)
    if (repeats := len(by_repeat)) > 1:
        noise += generator.standard_t(repeats - 1, _DRAWS) * by_repeat.std(ddof=1) / repeats**0.5
    radius = np.quantile(abs(noise), 1 - 0.05 / comparisons)
    return [float(by_repeat.mean() - radius), float(by_repeat.mean() + radius)]


def verdict(interval: list[float], repeats: int, margin: float) -> str:
    """`margin` is the largest difference that counts as none. One repeat cannot show how much training varies."""
    low, high = interval
    if repeats == 1:
        return TOO_LITTLE_DATA
    if low > 0 or high < 0:
        return HELPS if low > 0 else HURTS
    return NO_DIFFERENCE if -margin <= low and high <= margin else TOO_LITTLE_DATA
