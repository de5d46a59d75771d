"""Pretraining with the checkpoints and the tokenizers of BERT's family."""

import numpy as np
import pytest
import torch

from set_lm import SetForMaskedLM, SetTokenizer
from set_lm.corpus.shards import Corpus
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.long_examples import long_examples
from set_lm.pretraining.pairs import PairSampler
from tests import made_up
from tests.helpers import TINY_PRETRAINING, main, weights
from tests.text.family_checkpoints import save_checkpoint

TABLE = "bert.grammar_table.weight"


def prepare(family, folder):
    stock, _ = save_checkpoint(family, "ForMaskedLM", folder / "base")
    (folder / "a.txt").write_text("\n\n".join(made_up.documents(12)))
    options = ["--tokenizer", folder / "base", "--workers", 1]
    assert main(["prepare", folder / "a.txt", "--out", folder / "corpus", *options]) == 0
    return stock


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    prepare("RoBERTa", folder := tmp_path_factory.mktemp("roberta"))
    return folder


def test_examples_follow_robertas_template(roberta):
    corpus = Corpus.open(roberta / "corpus")
    sampler = PairSampler(corpus, "train", 0, 16, special_tokens=4)
    masker = Masker.of(sampler, corpus.load_tokenizer(), 0.15)
    for lazy, special in (
        (masker.draw(sampler, 0, 9), [0, 2, 2, 2]),
        (long_examples(sampler, masker, 16, 0, 9), [0, 2]),
    ):
        examples = lazy.build(np.arange(9))
        assert np.array_equal(examples.lengths, lazy.lengths) and examples.lengths.max() == 16
        assert examples.ids[examples.ids <= 2].tolist() == special * 9 and not examples.segments.any()


@pytest.mark.parametrize("family", ["RoBERTa", "XLM-R, untied", "ELECTRA, narrow embeddings"])
def test_going_on_starts_from_what_the_checkpoint_computes(cli, family, tmp_path):
    stock = prepare(family, tmp_path)
    options = [*TINY_PRETRAINING, "--model.continue_from", tmp_path / "base", "--train.steps", 2, "--train.lr", 0]
    cli("pretrain", "--data", tmp_path / "corpus", "--out", tmp_path / "run", *options)
    tokenizer, model = (kind.from_pretrained(tmp_path / "run/final") for kind in (SetTokenizer, SetForMaskedLM))
    inputs = tokenizer("The dog found a box.", return_tensors="pt")
    words = [row for row in range(len(tokenizer)) if not (tokenizer.has_tag_rows and row in tokenizer.tag_set.tokens)]
    assert model.config.uses_grammar and (model.config.grammar == "pos") == ("ELECTRA" in family)
    torch.testing.assert_close(model(**inputs)[0][..., words], stock(inputs["input_ids"])[0][..., words])


def test_a_new_model_keeps_its_tags_in_a_table_which_a_later_run_takes_over(cli, roberta, tmp_path):
    command = ["pretrain", "--data", roberta / "corpus", *TINY_PRETRAINING, "--train.steps", 12]
    cli(*command, "--out", tmp_path / "first")
    cli(*command, "--out", tmp_path / "later", "--model.continue_from", tmp_path / "first", "--train.lr", 0)
    table = weights(tmp_path / "first")[TABLE]
    assert table.isfinite().all() and table.any() and torch.equal(weights(tmp_path / "later")[TABLE], table)
