"""The optimizer, the schedule, and how batches are shared out."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from set_lm import SetConfig, SetModel
from set_lm.data.batches import to_batch
from set_lm.data.examples import Examples, LazyExamples
from set_lm.finetuning.objective import TaskObjective
from set_lm.training.config import TrainConfig
from set_lm.training.engines import WeightUpdate
from set_lm.training.optimizer import Optimizer
from set_lm.training.runtime import Runtime


@pytest.mark.parametrize("rule", ["adamw", "muon"])
def test_the_optimizer_equals_torchs(rule):
    torch.manual_seed(0)
    ours = SetModel(SetConfig(vocab_size=110, hidden_size=24, intermediate_size=48, num_hidden_layers=2))
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours.state_dict())
    matrices = [p for name, p in theirs.named_parameters() if rule == "muon" and ".layer." in name and p.dim() == 2]
    others = [p for p in theirs.parameters() if not any(p is matrix for matrix in matrices)]
    optimizers = [
        Optimizer(
            TaskObjective(ours, None), TrainConfig(optimizer=rule, weight_decay=0.1), lambda _: 0.01, torch.float32
        ),
        torch.optim.AdamW([{"params": [p], "weight_decay": 0.1 * (p.dim() > 1)} for p in others], lr=0.01),
        *([torch.optim.Muon(matrices, lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")] if matrices else []),
    ]
    for _ in range(4):
        for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for (name, a), b in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        tolerance = 0.04 if any(b is matrix for matrix in matrices) else 1e-4  # torch's Muon iterates in bfloat16
        assert (a - b).norm() < tolerance * (b - start[name]).norm()


@pytest.mark.parametrize("steps", [1, 100, 10_000])
def test_the_schedule_scales_with_the_steps(steps):
    factors = np.array([TrainConfig(warmup=0.1, decay=0.5).rate_factor(step, steps) for step in range(steps)])
    assert factors.min() > 0 and factors.max() == 1
    if steps > 1:
        assert factors[[steps // 20, steps // 4, 3 * steps // 4]] == pytest.approx([0.5, 1, 0.5], abs=0.05)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=40), st.integers(1, 5), st.integers(1, 300))
def test_every_example_goes_to_exactly_one_of_equally_many_micro_batches(lengths, processes, budget):
    batch = LazyExamples(np.array(lengths), None)
    shares = [batch.micro_batches(rank, processes, budget) for rank in range(processes)]
    micro_batches = [numbers for share in shares for numbers in share]
    assert len(set(map(len, shares))) == 1
    assert np.concatenate(micro_batches).tolist() == list(range(len(lengths)))
    assert max(batch.lengths[numbers].sum() for numbers in micro_batches) <= budget + max(lengths)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=40))
def test_padding_is_unlabelled_and_stays_apart(lengths):
    total = sum(lengths)
    token_labels = np.where(np.arange(total) % 3, -100, 7)
    examples = Examples(
        np.array(lengths), np.ones(len(lengths), int), np.arange(total), np.zeros(total, int), token_labels=token_labels
    )
    batch = to_batch(examples, torch.device("cpu"), max_length=40)
    sizes = batch.tokens.cu_seqlens.diff()
    assert sizes[: len(lengths)].tolist() == lengths
    assert sizes.sum() == len(batch.tokens.ids) <= total + max(16, total / 32)
    assert batch.tokens.positions.max() < sizes.max() <= batch.tokens.max_seqlen <= 40
    assert batch.rows[batch.row_labels != -100].tolist() == list(range(0, total, 3))
    assert (batch.labels != -100).sum() == len(lengths)


def test_a_sparse_gradient_of_the_embeddings_gives_the_dense_update_also_after_resuming():
    torch.manual_seed(0)
    dense = SetModel(SetConfig(vocab_size=110, hidden_size=24, intermediate_size=48, num_hidden_layers=1)).eval()
    sparse, start = copy.deepcopy(dense), copy.deepcopy(dense.state_dict())
    sparse.get_input_embeddings().sparse = True
    runtime, inputs = (
        Runtime(TrainConfig(weight_decay=0.1, clip=0.5, precision="fp32")),
        torch.randint(60, (6, 2, 2, 5)),
    )
    for model in (dense, sparse):
        optimizer = Optimizer(TaskObjective(model, None), runtime.config, lambda _: 0.01, torch.float32)
        for number, (ids, tags) in enumerate(inputs):
            for row in range(2):  # as two micro-batches
                (model(ids[row, None], grammar_ids=tags[row, None]).pooler_output[0, :5].sum() * number).backward()
            WeightUpdate(optimizer, runtime, uses_graphs=False)()
            optimizer.zero_grad()
            if number == 3:
                optimizer.set_moments(optimizer.moments())
    ours, theirs = (model.get_input_embeddings().weight for model in (sparse, dense))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    assert not torch.equal(ours[100], start["embeddings.word_embeddings.weight"][100])  # an unused row still decays
