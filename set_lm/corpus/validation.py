"""Choosing the sentence pairs that are held out for validation."""

from dataclasses import dataclass

import numpy as np

MIN_VALIDATION_PAIRS, MAX_VALIDATION_PAIRS = 64, 50_000


@dataclass(frozen=True)
class ValidationSplit:
    held_out: np.ndarray  # (documents,): a mask
    first_held_out_pair: int | None = None  # set if the end of the corpus is held out, and not whole documents

    def masks(self, pair_documents: np.ndarray, pairs_before: int) -> tuple[np.ndarray, np.ndarray]:
        """Which of some consecutive pairs are for training, and which for validation, given each one's document."""
        if self.first_held_out_pair is None:
            return ~self.held_out[pair_documents], self.held_out[pair_documents]
        # The pair before the cut is left out, since its second sentence may start the first held-out pair.
        past_cut = np.arange(len(pair_documents)) + pairs_before - self.first_held_out_pair
        return past_cut < -1, past_cut >= 0


def choose_validation(pairs: np.ndarray, share: float) -> ValidationSplit:
    """Hold out whole documents, given each one's number of pairs. If all are too large, hold out the last pairs."""
    total = int(pairs.sum())
    held_out = np.zeros(len(pairs), np.bool_)
    wanted = min(max(round(share * total), min(MIN_VALIDATION_PAIRS, total // 5)), MAX_VALIDATION_PAIRS)
    # Hashing by the golden ratio spreads the first documents of this order evenly over the corpus.
    order = np.argsort((np.arange(1, len(pairs) + 1) * 0x9E3779B9) & 0xFFFFFFFF, kind="stable")
    # Prefer documents near the wanted size or below. Failing that, take the smallest of up to a quarter of the corpus.
    for largest in (2 * wanted, total // 4):
        fitting = order[(pairs[order] > 0) & (pairs[order] <= largest)]
        if largest > 2 * wanted:
            fitting = fitting[np.argsort(pairs[fitting], kind="stable")]
        chosen = fitting[np.cumsum(pairs[fitting]) - pairs[fitting] < wanted]
        if pairs[chosen].sum() >= wanted:
            held_out[chosen] = True
            return ValidationSplit(held_out)
    return ValidationSplit(held_out, total - wanted)
