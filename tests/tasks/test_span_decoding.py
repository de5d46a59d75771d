from itertools import pairwise, product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from set_lm.tasks.span_decoding import decode, tag_set

TAGS = tag_set(["X", "Y"])


def is_valid(tags):
    return all(not tag.startswith("I-") or before[2:] == tag[2:] for before, tag in pairwise(["O", *tags]))


@given(st.lists(st.integers(0, 4), min_size=1, max_size=3), st.integers(0, 1000))
def test_decoding_finds_the_best_valid_sequence(lengths, seed):
    logits = np.random.default_rng(seed).normal(size=(sum(lengths), len(TAGS)))
    for rows, (tags, _) in zip(np.split(logits, np.cumsum(lengths)[:-1]), decode(logits, lengths, TAGS), strict=True):
        valid = filter(is_valid, product(TAGS, repeat=len(rows)))
        assert tuple(tags) == max(
            valid, key=lambda path: sum(row[TAGS.index(tag)] for row, tag in zip(rows, path, strict=True))
        )
