import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from set_lm.data.batches import to_batch
from set_lm.data.examples import Examples
from set_lm.pretraining.sampled_softmax import STRIDE, SampledSoftmax, estimated_plain_loss

VOCABULARY, CPU = 330, torch.device("cpu")


def batch_of(labels, lengths, step):
    zeros = np.zeros(len(labels), int)
    return to_batch(
        Examples(np.array(lengths), zeros[: len(lengths)], zeros, zeros, token_labels=labels), CPU, 512, step
    )


@pytest.fixture
def decoder():
    torch.manual_seed(0)
    return torch.nn.Linear(8, VOCABULARY)


@pytest.mark.parametrize("step", [0, 21])
def test_the_loss_is_cross_entropy_over_the_candidates_and_the_own_target(decoder, step):
    ranked = np.random.default_rng(0).permutation(VOCABULARY)
    sampled = SampledSoftmax.of(ranked.repeat(np.arange(VOCABULARY, 0, -1)), VOCABULARY, CPU)
    batch = batch_of(np.append(ranked[:100], -100), [101], step)
    hidden = torch.randn(len(batch.rows), 8, requires_grad=True)
    common, rare = ranked[:26], ranked[26:]

    expected = 0
    for logits, target in zip(decoder(hidden), ranked[:100], strict=False):
        candidates = sorted({*common, *rare[step % STRIDE :: STRIDE], target})
        boosted = logits[candidates] + math.log(STRIDE) * torch.from_numpy(np.isin(candidates, rare))
        expected -= boosted.log_softmax(0)[candidates.index(target)]
    ours, parts = sampled.loss(decoder, hidden, batch), [hidden, *decoder.parameters()]
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, parts), torch.autograd.grad(expected, parts))


def test_it_learns_the_true_probabilities(decoder):
    shares = 1 / np.arange(1, VOCABULARY + 1) / (1 / np.arange(1, VOCABULARY + 1)).sum()
    tokens = np.arange(VOCABULARY).repeat(np.round(2000 * shares).astype(int))
    sampled, optimizer = SampledSoftmax.of(tokens, VOCABULARY, CPU), torch.optim.Adam([decoder.bias], 0.05)
    for step in range(20 * STRIDE):
        batch = batch_of(tokens, [len(tokens)], step)
        sampled.loss(decoder, torch.zeros(len(batch.rows), 8), batch).backward()
        optimizer.step()
        optimizer.zero_grad()
    learned = decoder.bias.softmax(0)[100:].sum().item()
    assert learned == pytest.approx(np.mean(tokens >= 100), rel=0.1)


def test_the_logged_loss_averages_to_the_plain_cross_entropy(decoder):
    labels = np.array([3, -100, 200, 7, -100, -100, 50, 9, 1])
    batches = [batch_of(labels, [4, 2, 3], step) for step in range(6)]
    hidden = 3 * torch.randn(len(batches[0].rows), 8)
    estimates = torch.stack([estimated_plain_loss(decoder, hidden, batch) for batch in batches])
    torch.testing.assert_close(
        estimates.mean(), functional.cross_entropy(decoder(hidden), batches[0].row_labels, reduction="sum")
    )
