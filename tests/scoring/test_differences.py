"""The intervals of a comparison, checked on simulated runs whose true difference is known."""

import numpy as np
import pytest

from set_lm.data.splits import TextSplit, subset_order
from set_lm.scoring import differences
from set_lm.scoring.differences import paired_interval, verdict
from set_lm.text.shape_annotator import SHAPES, shape_of

EXAMPLES, SEEDS, VARIANTS = 400, 3, 4


def simulated_intervals(generator, effect, seed_noise, own_share):
    """Each run is right on the examples that are easier than its accuracy.

    All variants agree on how hard an example is, except for `own_share` of them, which all seeds of a variant share.
    """
    common = generator.random(EXAMPLES)
    samples = generator.multinomial(EXAMPLES, np.full(EXAMPLES, 1 / EXAMPLES), 100) / EXAMPLES

    def right_answers(accuracy):
        hardness = np.where(generator.random(EXAMPLES) < own_share, generator.random(EXAMPLES), common)
        return (hardness < generator.normal(accuracy, seed_noise, (SEEDS, 1))).astype(float)

    baseline = right_answers(0.7)
    gains = [right_answers(0.7 + effect) - baseline for _ in range(VARIANTS)]
    return [paired_interval(one.mean(1), samples @ one.mean(0), VARIANTS) for one in gains]


@pytest.mark.parametrize("effect", [0, 0.12])
@pytest.mark.parametrize(("seed_noise", "own_share"), [(0.03, 0.02), (0.001, 0.3), (0.01, 0.2)])
def test_all_intervals_hold_together_and_a_clear_effect_is_found(effect, seed_noise, own_share, monkeypatch):
    monkeypatch.setattr(differences, "_DRAWS", 4000)
    generator = np.random.default_rng(0)
    low, high = np.transpose([simulated_intervals(generator, effect, seed_noise, own_share) for _ in range(300)])
    assert ((low <= effect) & (effect <= high)).all(0).mean() > 0.925  # 95%, less twice the simulation's own error
    if effect and seed_noise <= 0.01:
        assert (low > 0).mean() > 0.7


def test_verdicts():
    intervals = ([1, 2], [-2, -1], [-1, 1], [-0.5, 1.1])
    assert [verdict(one, 3, margin=1) for one in intervals] == ["helps", "hurts", "no difference", "too little data"]
    assert verdict([1, 2], 1, margin=1) == "too little data"


def test_subsets_vary_with_the_seed_and_keep_the_classes_in_proportion():
    labels = np.repeat([0, 1, 2], [150, 48, 2])
    ranks = [subset_order(TextSplit([("a",)] * 200, labels), seed) for seed in (0, 1)]
    assert sorted(ranks[0]) == list(range(200)) and ((ranks[0] < 50) != (ranks[1] < 50)).any()
    assert np.bincount(labels[ranks[0] < 3]).tolist() == [1, 1, 1]
    assert np.bincount(labels[ranks[0] < 100]).tolist() == [75, 24, 1]


def test_word_shapes():
    assert tuple(map(shape_of, ["n't", "Well-known", "U.S.", "iPhone", "中", "3.5", "B2B", "..."])) == SHAPES
