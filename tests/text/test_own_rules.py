"""A checkpoint's ids are its own tokenizer's, on every path."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from tokenizers import processors

from set_lm import SetTokenizer
from set_lm.checkpoints.saving import save_tokenizer
from set_lm.checkpoints.tokenizers import load_set_tokenizer, load_tokenizer
from set_lm.data.bio.spans import Sentence
from set_lm.data.bio.windows import encode_sentences
from set_lm.errors import UserError
from set_lm.prediction.predictor import Predictor
from set_lm.text.tags import NONE_TAG_ID, PENN_TAGS
from set_lm.text.template import TEXT, Template
from tests import made_up
from tests.helpers import read_json, write_csv
from tests.text.own_tokenizers import KINDS, save_checkpoint

TEXTS = ["The dog found a good box near the river.", "Ｔhe Zebra didn't  go", " x "]


@pytest.fixture(params=KINDS)
def checkpoint(request, tmp_path):
    return str(tmp_path / "base"), save_checkpoint(request.param, tmp_path / "base")


def own_ids(own, texts):
    return [encoding.ids for encoding in own.encode_batch(texts)]


def test_ids_are_the_checkpoints_own_also_after_saving(checkpoint, tmp_path):
    name, own = checkpoint
    plain, tagging = load_tokenizer(name, with_tags=False), load_tokenizer(name, with_tags=True)
    save_tokenizer(plain, tmp_path / "plain")
    save_tokenizer(tagging, tmp_path / "tagging")
    again = [load_tokenizer(str(tmp_path / "plain"), False), load_tokenizer(str(tmp_path / "plain"), True)]
    again += [load_tokenizer(str(tmp_path / "tagging"), False), SetTokenizer.from_pretrained(tmp_path / "tagging")]
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    types = plain(pairs).get("token_type_ids") or [[0] * len(ids) for ids in own_ids(own, pairs)]
    for tokenizer in (plain, tagging, *again):
        assert tokenizer(TEXTS)["input_ids"] == own_ids(own, TEXTS)
        assert tokenizer(pairs)["input_ids"] == own_ids(own, pairs)
        assert tokenizer(pairs).get("token_type_ids", types) == types
    assert str(tmp_path) not in (tmp_path / "tagging/tokenizer_config.json").read_text()


@pytest.mark.parametrize("count", [1, 2])
def test_the_template_lays_out_examples_as_the_tokenizer_does(checkpoint, count):
    tokenizer, columns = load_set_tokenizer(checkpoint[0]), [TEXTS, TEXTS[::-1]][:count]
    pieces = [tokenizer(list(texts), add_special_tokens=False)["input_ids"] for texts in zip(*columns, strict=True)]
    ids, types = Template.of(tokenizer, count).lay_out(np.array([list(map(len, texts)) for texts in pieces]))
    ids[ids == TEXT] = [piece for texts in pieces for text in texts for piece in text]
    expected = tokenizer(*columns)
    assert np.array_equal(ids, np.concatenate(expected["input_ids"]))
    assert np.array_equal(types, np.concatenate(expected["token_type_ids"]))


def test_folded_token_types_still_separate_a_pair_after_saving(tmp_path):
    own = save_checkpoint("other normalizer", tmp_path / "base")
    SetTokenizer.from_bert(tmp_path / "base", folds="grammar_ids").save_pretrained(tmp_path / "folded")
    types = SetTokenizer.from_pretrained(tmp_path / "folded")(*TEXTS[:2])["token_type_ids"]
    assert [folded % 2 for folded in types] == own.encode(*TEXTS[:2]).type_ids
    own = save_checkpoint("byte pairs", tmp_path / "untemplated")
    own.post_processor = processors.ByteLevel()
    own.save(str(tmp_path / "untemplated/tokenizer.json"))
    with pytest.raises(ValueError, match="cannot be folded"):
        SetTokenizer.from_bert(tmp_path / "untemplated", need_tag_rows=False, folds="grammar_ids")


def test_a_piece_that_begins_with_a_space_has_the_tag_of_its_word(tmp_path):
    save_checkpoint("unigram", tmp_path)
    tokenizer = SetTokenizer.from_bert(tmp_path, need_tag_rows=False)
    output = tokenizer(["The dog found 7 ", " ", "it"])
    assert output.tokens(0) == ["<s>", "▁The", "▁dog", "▁found", "▁", "7", "▁", "</s>"]
    assert output["grammar_ids"][0] == [
        PENN_TAGS.id_of(tag) for tag in ("NONE", "DT", "NN", "VBD", "CD", "CD", "NONE", "NONE")
    ]
    assert output["grammar_ids"][1] == [NONE_TAG_ID] * 3
    with pytest.raises(ValueError, match="WordPiece"):
        tokenizer.masking_collator()


def test_given_words_get_the_ids_of_their_text_and_each_one_a_prediction(checkpoint):
    name, own = checkpoint
    tokenizer, words = load_set_tokenizer(name, need_tag_rows=False), ("The", "dog", "dropped", "it")
    assert encode_sentences(tokenizer, [Sentence(words)], 64).ids.tolist() == own.encode(" ".join(words)).ids
    assert encode_sentences(tokenizer, [Sentence(("", "\u200b", *words * 9))], 8).label_counts()[0] == 38


@pytest.mark.parametrize(
    ("kind", "options"),
    [("unigram", []), ("unigram", ["--grammar", "pos"]), ("byte pairs", ["--grammar", "pos"]), ("byte pairs", [])],
)
def test_fine_tuning_prediction_and_exports_keep_the_ids(cli, tmp_path, kind, options):
    own = save_checkpoint(kind, tmp_path / "base")
    write_csv(tmp_path / "classify.csv", [("text", "label"), *made_up.reviews(30)])
    (tmp_path / "bio.txt").write_text("\n".join(made_up.bracketed_sentences(30)))
    for job, data in (("classify", "classify.csv"), ("bio", "bio.txt")):
        run, folded = tmp_path / job, tmp_path / f"{job}-bert"
        paths = ["--model", tmp_path / "base", "--data", tmp_path / data, "--out", run]
        cli("finetune", job, *paths, "--train.epochs", 1, *options)
        for out, form in ((tmp_path / f"{job}-set", "set"), (folded, "bert")) * 2:
            cli("export", run, "--out", out, "--format", form)
            assert transformers.AutoTokenizer.from_pretrained(out)(TEXTS)["input_ids"] == own_ids(own, TEXTS)
        predictor = Predictor(str(run))
        assert predictor(TEXTS) == Predictor(str(tmp_path / f"{job}-set"))(TEXTS)
        inputs = predictor.tokenizer(*TEXTS[:2], return_tensors="pt")
        assert inputs["input_ids"].tolist() == own_ids(own, [tuple(TEXTS[:2])])
        stock = getattr(transformers, read_json(folded / "config.json")["architectures"][0]).from_pretrained(folded)
        folded_inputs = transformers.AutoTokenizer.from_pretrained(folded)(*TEXTS[:2], return_tensors="pt")
        torch.testing.assert_close(stock(**folded_inputs).logits, predictor.model(**inputs).logits)


def test_a_corpus_needs_a_mask_token(cli, tmp_path):
    (tmp_path / "a.txt").write_text("The dog found a box.")
    save_checkpoint("byte pairs", tmp_path / "base")
    command = ["prepare", tmp_path / "a.txt", "--out", tmp_path / "out", "--tokenizer", tmp_path / "base"]
    assert "no mask token" in cli(*command, fails=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tokenizer_class": "BertJapaneseTokenizer"}, "is a BertJapaneseTokenizer"),
        ({"tokenizer_class": "Mine", "auto_map": {"AutoTokenizer": ["mine.Mine", None]}}, "Mine, is code"),
    ],
)
def test_a_tokenizer_that_cannot_be_honoured_is_refused(tmp_path, settings, message):
    (tmp_path / "vocab.txt").write_text("\n".join(made_up.vocabulary()))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    for with_tags in (False, True):
        with pytest.raises(UserError, match=message):
            load_tokenizer(str(tmp_path), with_tags)


def test_a_run_that_was_trained_through_berts_rules_keeps_them(tmp_path):
    """The first release saved the tokenizer that it had built, so its models go on getting the ids they know."""
    own = save_checkpoint("unigram", tmp_path / "base")
    forced = transformers.BertTokenizer.from_pretrained(tmp_path / "base")
    forced.save_pretrained(shutil.copytree(tmp_path / "base", tmp_path / "run"))
    ids = load_tokenizer(str(tmp_path / "run"), with_tags=False)(TEXTS)["input_ids"]
    assert ids == forced(TEXTS)["input_ids"] != own_ids(own, TEXTS)
