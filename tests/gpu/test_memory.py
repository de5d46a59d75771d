"""The token budget, on a simulated card whose memory we can count and limit."""

import gc
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from set_lm.data.batches import to_batch
from set_lm.kernels import switches
from set_lm.training.objective import stacked_losses
from set_lm.training.step import Stepper
from set_lm.training.token_budget import bytes_per_token
from tests.gpu.helpers import EAGER, RANDOM_START, SMALL, messages, pretrain, pretraining
from tests.gpu.simulation.card import CARD
from tests.gpu.simulation.stand_ins import STAND_INS
from tests.helpers import read_json

pytestmark = pytest.mark.simulated_gpu
FULL_SOFTMAX = ["--objective.softmax", "full"]
MEGABYTE = 2**20


@contextmanager
def free_memory(size):
    gc.collect()
    CARD.memory_limit = CARD.used_memory + size
    try:
        yield
    finally:
        CARD.memory_limit = float("inf")


@pytest.mark.parametrize(("precision", "kernels"), [("fp16", []), ("bf16", [switches.FLASH_ATTENTION])])
def test_the_estimate_covers_a_pass_without_wasting_the_card(full_size_corpus, precision, kernels):
    options = ["--config", "set-66m", *RANDOM_START, "--model.width", 96, "--model.layers", 3, "--train.batch_size", 60]
    training, runtime = pretraining(full_size_corpus, *options, "--train.precision", precision)
    model, plan = training.model.to(runtime.device).train(), training.batch(0)
    batch = to_batch(plan.build(np.arange(60)), runtime.device, 512)
    gc.collect()
    CARD.peak_memory = before = CARD.used_memory
    with switches.only(kernels):
        with runtime.autocast():
            loss = stacked_losses(training.objective, batch)[0].sum()
        loss.backward()
    needed = (CARD.peak_memory - before - 4 * model.num_parameters()) / len(batch.tokens.ids)
    assert 0.6 < (share := needed / bytes_per_token(model, plan, kernels, runtime.dtype)) < 1.1, share


def test_running_out_of_memory_in_a_step_lowers_the_budget_and_gives_the_same_gradients(full_size_corpus):
    def after_a_step(memory):
        stepper = Stepper(
            *pretraining(
                full_size_corpus, *SMALL, *FULL_SOFTMAX, "--train.precision", "fp32", *EAGER, "--train.batch_size", 48
            )
        )
        with free_memory(memory), messages() as said:
            sums = stepper.step(0).loss_sums.cpu()
        assert ("ran out of memory" in said.getvalue()) == (stepper.engine.budget.tokens < stepper.fast_paths.tokens)
        return stepper.engine.budget.tokens, (sums, stepper.optimizer.moments())

    (_, expected), (tokens, actual) = after_a_step(float("inf")), after_a_step(200 * MEGABYTE)
    assert tokens < 2000, tokens
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-6)


def test_a_run_on_a_nearly_full_card_checks_trains_and_validates(full_size_corpus, tmp_path):
    options = [*FULL_SOFTMAX, *EAGER, "--train.kernels", "false", "--train.steps", 2, "--train.batch_size", 48]
    with free_memory(200 * MEGABYTE):
        said = pretrain(full_size_corpus, tmp_path / "run", *options, "--objective.validation_pairs", 160)
    (start,) = read_json(tmp_path / "run" / "fast_paths.json")
    assert "ran out of memory" in said and start["tokens_per_device"] < 2000 and not start["turned_off"], said


def test_a_card_too_full_for_one_example_is_an_error_that_says_so(full_size_corpus, tmp_path):
    with free_memory(30 * MEGABYTE):
        assert "too little free memory" in pretrain(full_size_corpus, tmp_path / "run", *FULL_SOFTMAX, *EAGER, code=1)


def test_backward_never_adds_many_gradients_into_one_row(corpus):
    """CUDA would add them one after another (pytorch#41162). Padding that reads a real token causes that."""
    aten, repeats = torch.ops.aten, []

    def watched(operator, index_of):
        def run(*arguments, **options):
            repeats.append(int(index_of(arguments).flatten().bincount().max()))
            return operator(*arguments, **options)

        return run

    training, runtime = pretraining(
        corpus, *SMALL, *FULL_SOFTMAX, "--train.precision", "fp32", "--train.batch_size", 60
    )
    batch = to_batch(training.batch(0).build(np.arange(60)), runtime.device, 512)
    loss = stacked_losses(training.objective.to(runtime.device), batch)[0].sum()
    with pytest.MonkeyPatch.context() as patch:
        for operator in (aten.index_put.default, aten._index_put_impl_.default):
            patch.setitem(STAND_INS, operator, watched(operator, lambda arguments: arguments[1][0]))
        for operator in (aten.index_add.default, aten.index_add_.default):
            patch.setitem(STAND_INS, operator, watched(operator, lambda arguments: arguments[2]))
        loss.backward()
    assert repeats and max(repeats) < 8, repeats
