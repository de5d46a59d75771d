"""Pairs and masks."""

import numpy as np
import pytest

from set_lm.corpus import blocks, merge
from set_lm.corpus.shards import Corpus
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.pairs import DOCUMENT, IS_NEXT, LENGTH, SHARD, START, PairSampler
from set_lm.text.randomness import shuffled
from set_lm.text.tags import MASK_TAG_ID, NONE_TAG_ID, TAG_BITS, WORD_START
from tests import made_up

CLS, SEP, MASK = 101, 102, 103


@pytest.fixture
def sampler(corpus):
    return PairSampler(Corpus.open(corpus), "train", seed=0, max_length=128)


@pytest.fixture
def masker(sampler, tokenizer):
    return Masker.of(sampler, tokenizer, 0.15)


@pytest.mark.parametrize("size", [1, 2, 5, 64, 1000])
def test_a_shuffle_is_a_permutation(size):
    assert sorted(shuffled(place, size, 7) for place in range(size)) == list(range(size))


def test_nsp_is_balanced_and_its_positives_are_adjacent(sampler):
    pairs = sampler.draw(0, 2 * sampler.size)
    first, second, is_next = pairs.sentences[:, 0], pairs.sentences[:, 1], pairs.labels == IS_NEXT
    assert is_next.mean() == 0.5
    assert np.array_equal(first[:, START] + first[:, LENGTH] == second[:, START], is_next)
    assert np.array_equal(first[:, DOCUMENT] == second[:, DOCUMENT], is_next)
    one_pass, next_pass = first[:, START].reshape(2, -1)
    assert len(set(one_pass)) == sampler.size and set(one_pass) == set(next_pass)
    assert (one_pass == next_pass).mean() < 0.02


def test_in_one_document_over_many_shards_negatives_come_from_far_away(cli, bert, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(merge, "SHARD_TOKENS", 1)
    sentences = made_up.sentences(400)
    (tmp_path / "book.txt").write_text("\n".join(sentences))
    for target in ("documents.PASSAGE_CHARS", "documents.SAMPLE_CHARS", "sources.BLOCK_CHARS", "blocks.BLOCK_CHARS"):
        monkeypatch.setattr(f"{blocks.__package__}.{target}", 2000)
    cli("prepare", tmp_path / "book.txt", "--out", tmp_path / "out", "--tokenizer", bert, "--workers", 1)
    sampler = PairSampler(Corpus.open(tmp_path / "out"), "train", 0, 128)
    pairs = sampler.draw(0, 1000)
    assert pairs.sentences[:, :, SHARD].max() > 1
    places = {tuple(ids[1:-1]): place for place, ids in enumerate(tokenizer(sentences)["input_ids"])}
    rows = pairs.sentences.reshape(-1, 4)
    drawn = [places[tuple(ids)] for ids in np.split(sampler.read(rows)[0], np.cumsum(rows[:, LENGTH])[:-1])]
    distances = np.diff(np.reshape(drawn, (-1, 2)))[:, 0]
    assert set(distances[pairs.labels == IS_NEXT]) == {1}
    assert abs(distances[pairs.labels != IS_NEXT]).min() > 50


def test_an_example_is_a_function_of_the_seed_and_its_number(corpus, sampler, masker):
    together = masker.draw(sampler, 100, 20).build(np.arange(5, 8))
    alone = masker.draw(PairSampler(Corpus.open(corpus), "train", 0, 128), 105, 3).build(np.arange(3))
    other_seed = masker.draw(PairSampler(Corpus.open(corpus), "train", 1, 128), 105, 3).build(np.arange(3))
    for name in ("ids", "grammar", "token_labels", "labels"):
        assert np.array_equal(getattr(together, name), getattr(alone, name))
    assert not np.array_equal(other_seed.ids, alone.ids)


def test_long_pairs_are_cut_to_the_limit(corpus):
    lengths = PairSampler(Corpus.open(corpus), "train", 0, max_length=20).draw(0, 200).lengths
    assert lengths.max() == 20 and lengths.min() < 20


def inputs(sampler, count, first=0):
    pairs = sampler.draw(first, count)
    lengths = pairs.sentences[:, :, LENGTH].copy()
    return *sampler.read(pairs.sentences.reshape(-1, 4)), lengths, pairs.labels, pairs.keys


def test_masks_follow_berts_recipe_on_whole_words(sampler, masker):
    tokens, tags, lengths, *rest = inputs(sampler, 3000)
    examples = masker.examples(tokens, tags, lengths, *rest)
    layout = np.concatenate([[CLS, *[0] * a, SEP, *[0] * b, SEP] for a, b in lengths])
    is_text = layout == 0
    assert np.array_equal(examples.ids[~is_text], layout[~is_text])
    assert set(examples.grammar[~is_text]) == {NONE_TAG_ID} and set(examples.token_labels[~is_text]) == {-100}
    assert examples.segments.tolist() == [side for a, b in lengths for side in [0] * (a + 2) + [1] * (b + 1)]

    ids, grammar, targets = examples.ids[is_text], examples.grammar[is_text], examples.token_labels[is_text]
    is_chosen, is_masked, continues = targets != -100, ids == MASK, np.flatnonzero(tags < WORD_START)
    assert np.array_equal(targets[is_chosen], tokens[is_chosen])
    assert is_chosen.mean() == pytest.approx(0.15, abs=0.005)
    assert is_masked[is_chosen].mean() == pytest.approx(0.8, abs=0.02)
    assert (ids == tokens)[is_chosen].mean() == pytest.approx(0.11, abs=0.02)
    assert len(continues) and all(
        np.array_equal(flag[continues], flag[continues - 1]) for flag in (is_chosen, is_masked)
    )
    assert np.array_equal(grammar == MASK_TAG_ID, is_masked)
    assert np.array_equal(ids[~is_chosen], tokens[~is_chosen])
    assert np.array_equal(grammar[~is_chosen], tags[~is_chosen] & TAG_BITS)
    real_pairs = set(
        zip(*(values.tolist() for values in (masker.replacements[0], masker.replacements[1] & TAG_BITS)), strict=True)
    )
    is_replaced = ~is_masked & (ids != tokens)
    assert set(zip(ids[is_replaced].tolist(), grammar[is_replaced].tolist(), strict=True)) <= real_pairs


def test_changing_a_hidden_word_changes_nothing_that_the_model_is_given(sampler, masker):
    tokens, tags, *rest = inputs(sampler, 500)
    before = masker.examples(tokens, tags, *rest)
    is_hidden = before.ids[before.grammar != NONE_TAG_ID] != tokens
    other_tags = np.where(is_hidden, tags & WORD_START | 54, tags).astype(np.uint8)
    after = masker.examples(np.where(is_hidden, 110, tokens), other_tags, *rest)
    assert is_hidden.any() and not np.array_equal(after.token_labels, before.token_labels)
    for name in ("ids", "grammar", "segments", "lengths"):
        assert np.array_equal(getattr(after, name), getattr(before, name))


def test_each_pass_draws_new_masks(sampler):
    one_pass, next_pass = sampler.draw(0, 2 * sampler.size).keys.reshape(2, -1)
    assert len({*one_pass, *next_pass}) == 2 * sampler.size
