"""A sampled softmax: the MLM loss over a subset of the vocabulary. The full one is a fifth of a small model's step.

A step's candidates are the commonest tokens, one in every `STRIDE` of the rare ones, and each token's own target.
A rare candidate stands for `STRIDE` tokens, so its logit is raised by log(`STRIDE`), and the model still learns the
true probabilities.
The candidates depend only on the step, so any number of processes computes the same loss.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from set_lm.data.batches import Batch
from set_lm.model.ops import ops
from set_lm.model.tokens import IGNORED

STRIDE = 16
_ABSENT = -1e4  # a logit that takes no part in the softmax


@dataclass(frozen=True)
class SampledSoftmax:
    candidates: Tensor  # (STRIDE, candidates): the steps take turns, and each uses one row of token ids
    places: Tensor  # (STRIDE, vocabulary): each token's index in that row, or the row's length if it is absent
    boosts: Tensor  # (vocabulary,): what is added to each token's logit
    long_every: int | None = None  # how often a step has long examples

    @classmethod
    def of(
        cls, sample: np.ndarray, vocabulary: int, device: torch.device, long_every: int | None = None
    ) -> "SampledSoftmax":
        """`sample` holds token ids from the corpus, which show how common each is."""
        by_frequency = torch.from_numpy(np.argsort(-np.bincount(sample, minlength=vocabulary), kind="stable"))
        rare_count = (vocabulary - vocabulary // STRIDE) // STRIDE * STRIDE
        common, rare = by_frequency.split([vocabulary - rare_count, rare_count])
        candidates = torch.cat([common.expand(STRIDE, -1), rare.view(-1, STRIDE).T], dim=1)
        places = torch.full((STRIDE, vocabulary), candidates.shape[1])
        places.scatter_(1, candidates, torch.arange(candidates.shape[1]).expand(STRIDE, -1))
        boosts = torch.zeros(vocabulary).index_fill(0, rare, math.log(STRIDE))
        return cls(candidates.to(device), places.to(device), boosts.to(device), long_every)

    def turn(self, step: Tensor) -> Tensor:
        """The row of `candidates` for a step.

        Long steps and steps of pairs each go through all rows. If one kind always skipped a row, the model would learn
        to overrate that row's tokens in inputs of that length.
        """
        if self.long_every:
            long_before = step // self.long_every
            step = torch.where((step + 1) % self.long_every == 0, long_before, step - long_before)
        return step % STRIDE

    def loss(self, decoder: Any, hidden: Tensor, batch: Batch) -> Tensor:
        """The loss to optimize, summed over the masked tokens."""
        turn, targets, count = self.turn(batch.step), batch.row_labels.clamp(min=0), self.candidates.shape[1]
        places, ids = self.places[turn, targets], torch.cat([self.candidates[turn][0], targets])
        weight, own_weight = functional.embedding(ids, decoder.weight).split([count, targets.shape[0]])
        bias, own_bias = (decoder.bias + self.boosts).index_select(0, ids).split([count, targets.shape[0]])
        # A target outside the candidates still needs its own logit. We append that logit to the hidden vector, and add
        # one output row that copies it. The cast is for DeepSpeed, whose weights have 16 bits while `boosts` has 32.
        own = torch.where(places == count, (hidden * own_weight).sum(1) + own_bias, _ABSENT).to(hidden.dtype)
        copying_row = functional.pad(weight.new_ones(1, 1), (weight.shape[1], 0))
        weight, bias = torch.cat([functional.pad(weight, (0, 1)), copying_row]), functional.pad(bias, (0, 1))
        labels = places.masked_fill(batch.row_labels == IGNORED, IGNORED)
        return ops.vocabulary_loss(torch.cat([hidden, own[:, None]], dim=1), weight, bias, labels)[0]


@torch.no_grad()
def estimated_plain_loss(decoder: Any, hidden: Tensor, batch: Batch) -> Tensor:
    """An estimate of the full softmax's summed loss, for the log, from one masked token of each sequence.

    That token's loss is multiplied by the number of masked tokens in its sequence. It is chosen by arithmetic on the
    step and the sequence's length, so that logging draws no random numbers.
    """
    cu_seqlens = batch.tokens.cu_seqlens.long()
    starts = torch.searchsorted(batch.rows.where(batch.row_labels != IGNORED, cu_seqlens[-1]), cu_seqlens)
    counts, pseudo_random = starts.diff(), 7919 * batch.step + 104_729 * cu_seqlens.diff()
    rows = (starts[:-1] + pseudo_random % counts.clamp(min=1)).clamp(max=hidden.shape[0] - 1)
    losses = functional.cross_entropy(
        ops.linear(hidden[rows], decoder).float(), batch.row_labels[rows], reduction="none"
    )
    return (losses * counts).sum()
