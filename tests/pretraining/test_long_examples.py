"""The steps that train on long passages."""

import numpy as np
import pytest
import torch

from set_lm.corpus.shards import Corpus
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.long_examples import Batches, long_examples
from set_lm.pretraining.pairs import PairSampler
from set_lm.pretraining.sampled_softmax import STRIDE
from set_lm.training.log import read_log
from tests.gpu.helpers import pretraining
from tests.helpers import TINY_PRETRAINING

CLS, SEP = 101, 102


def sampler_and_masker(corpus, tokenizer, split="train", seed=0):
    sampler = PairSampler(Corpus.open(corpus), split, seed, 128)
    return sampler, Masker.of(sampler, tokenizer, 0.15)


def whole(batch):
    return batch.build(np.arange(len(batch.lengths)))


@pytest.mark.parametrize("split", ["train", "validation"])
def test_a_passage_is_running_text_of_its_own_split(corpus, tokenizer, split):
    (shard,) = Corpus.open(corpus).shards
    text = "".join(chr(token) for number in getattr(shard, split) for token in shard.sentence(number)[0])
    examples = whole(long_examples(*sampler_and_masker(corpus, tokenizer, split), 512, 0, 40))
    unmasked = np.where(examples.token_labels == -100, examples.ids, examples.token_labels).reshape(40, 512)
    assert set(unmasked[:, 0]) == {CLS} and set(unmasked[:, -1]) == {SEP}
    assert all("".join(map(chr, passage[1:-1])) in 2 * text for passage in unmasked)
    assert len(np.unique(unmasked, axis=0)) > 25
    assert set(examples.segments) == {0} and set(examples.labels) == {-100}
    assert (examples.token_labels != -100).mean() == pytest.approx(0.15, abs=0.01)


def test_long_steps_have_one_shape_and_leave_no_pair_out(corpus, tokenizer):
    mixed, only_pairs = (Batches.of(*sampler_and_masker(corpus, tokenizer), 100, every, 512) for every in (3, None))
    for step, same in enumerate([0, 1, 3, 4, 6]):
        assert np.array_equal(whole(mixed(same)).ids, whole(only_pairs(step)).ids)
    for step in (2, 5):
        assert mixed(step).lengths.tolist() == [512] * round(only_pairs(0).lengths.sum() / 512)
    assert not np.array_equal(whole(mixed(2)).ids, whole(mixed(5)).ids)


def test_a_long_example_is_a_function_of_the_seed_and_its_number(corpus, tokenizer):
    together, alone, other_seed = (
        long_examples(*sampler_and_masker(corpus, tokenizer, seed=seed), 512, first, 9).build(np.array([number])).ids
        for seed, first, number in [(0, 10, 4), (0, 14, 0), (1, 14, 0)]
    )
    assert np.array_equal(together, alone) and not np.array_equal(alone, other_seed)


def test_the_log_shows_no_next_sentence_loss_for_a_long_step(cli, corpus, tmp_path):
    options = ["--train.steps", 4, "--train.log_every", 1, "--objective.long_every", 2]
    cli("pretrain", "--data", corpus, "--out", tmp_path / "run", *TINY_PRETRAINING, *options)
    log = read_log(tmp_path / "run")
    assert ["nsp_loss" in line for line in log] == [True, False, True, False]
    assert log[1]["tokens"] - log[0]["tokens"] == 512 and all(line["mlm_loss"] > 0 for line in log)


@pytest.mark.parametrize("every", [2, 16, 20])
def test_both_kinds_of_step_train_on_the_whole_vocabulary(corpus, every):
    training, _ = pretraining(corpus, *TINY_PRETRAINING, "--objective.long_every", every)
    is_long = torch.tensor([bool(training.batch(step).lengths[0] == 512) for step in range(STRIDE * every)])
    turns = training.objective._sampled.turn(torch.arange(len(is_long)))
    assert turns[is_long].bincount().tolist() == [1] * STRIDE
    assert turns[~is_long].bincount().tolist() == [every - 1] * STRIDE
