"""Checkpoints of BERT's family go through prediction, fine-tuning and export."""

import json

import pytest
import torch
import transformers

import set_lm
from set_lm.checkpoints.loading import load_config
from set_lm.checkpoints.saving import save_tokenizer, write_weights
from set_lm.checkpoints.tokenizers import load_tokenizer
from set_lm.errors import UserError
from set_lm.export.fold import fold, folded_output
from set_lm.prediction.predictor import Predictor
from set_lm.text.tags import NONE_TAG_ID
from tests import made_up
from tests.helpers import read_json, write_csv
from tests.model.test_families import FAMILIES, IDS, MASK, save_stock
from tests.text.family_checkpoints import save_checkpoint

PAIR = ("The dog found a good box.", "She didn't  go")
WITH_TOKENIZERS = ["DistilBERT", "RoBERTa", "XLM-R, untied", "ELECTRA, narrow embeddings"]


@pytest.mark.parametrize("family", WITH_TOKENIZERS)
def test_a_stock_classifier_predicts_as_its_pipeline(family, tmp_path):
    save_checkpoint(family, "ForSequenceClassification", tmp_path)
    (ours,) = Predictor(str(tmp_path))([PAIR])
    theirs = transformers.pipeline("text-classification", str(tmp_path))({"text": PAIR[0], "text_pair": PAIR[1]})
    assert (ours["label"], ours["score"]) == (theirs["label"], pytest.approx(theirs["score"], abs=1e-5))


def test_roberta_fills_either_spelling_of_the_mask_with_readable_pieces(tmp_path):
    save_checkpoint("RoBERTa", "ForMaskedLM", tmp_path)
    square, angled = Predictor(str(tmp_path), top_k=20)(["The [MASK] ran.", "The <mask> ran."])
    theirs = transformers.pipeline("fill-mask", str(tmp_path), top_k=20)("The <mask> ran.")
    for answer in (square, angled):
        assert [one["score"] for one in answer["masks"][0]] == pytest.approx([one["score"] for one in theirs], abs=1e-5)
    words = {one["token_str"].strip() for one in theirs if one["token_str"][1:].isalpha()}
    assert words and words <= {one["token"] for one in square["masks"][0]}


@pytest.mark.parametrize("family", WITH_TOKENIZERS)
def test_a_model_with_tags_is_fine_tuned_and_exported(cli, family, tmp_path):
    _, own = save_checkpoint(family, "ForMaskedLM", tmp_path / "base")
    data = write_csv(tmp_path / "reviews.csv", [("text", "label"), *made_up.reviews(30)])
    paths = ["--model", tmp_path / "base", "--data", data, "--out", tmp_path / "run"]
    cli("finetune", "classify", *paths, "--train.epochs", 1, "--grammar", "pos")
    for _ in range(2):
        cli("export", tmp_path / "run", "--out", tmp_path / "stock", "--format", "bert")
    predictor = Predictor(str(tmp_path / "run"))
    inputs = predictor.tokenizer(*PAIR, return_tensors="pt")
    assert inputs["input_ids"].tolist() == [own.encode(*PAIR).ids]
    folded_inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "stock")(*PAIR, return_tensors="pt")
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "stock")
    torch.testing.assert_close(stock(**folded_inputs).logits, predictor.model(**inputs).logits, atol=1e-4, rtol=0)
    assert "9990" in str(read_json(tmp_path / "stock/tokenizer.json")["post_processor"])


@pytest.mark.parametrize("head", ["ForMaskedLM", "ForTokenClassification", "ForSequenceClassification"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_stock_model_folds_back_into_a_stock_one(family, head, tmp_path):
    expected = save_stock(family, head, tmp_path / "base")(IDS, MASK).logits
    if (family, head) == ("DistilBERT", "ForSequenceClassification"):
        with pytest.raises(UserError, match="activation is relu"):
            folded_output(load_config(str(tmp_path / "base")))
        return
    write_weights(tmp_path / "out", folded := fold(getattr(set_lm, f"Set{head}").from_pretrained(tmp_path / "base")))
    found = type(folded).from_pretrained(tmp_path / "out")(IDS, MASK).logits
    real = MASK if found.dim() == 3 else ...
    torch.testing.assert_close(found[real], expected[real], atol=1e-5, rtol=0)


def test_a_stock_electra_pools_by_the_mean(tmp_path):
    save_stock("ELECTRA, narrow embeddings", "ForSequenceClassification", tmp_path)
    model = set_lm.SetForSequenceClassification.from_pretrained(tmp_path, pooling="mean")
    torch.testing.assert_close(fold(model)(IDS, MASK).logits, model(IDS, MASK).logits, atol=1e-5, rtol=0)
    model.config.num_labels = 17
    with pytest.raises(UserError, match="only 16 labels"):
        fold(model)


def test_robertas_older_files_give_the_same_tokenizer(tmp_path):
    _, own = save_checkpoint("RoBERTa", "Model", tmp_path / "base")
    (tmp_path / "base/tokenizer.json").unlink()
    own.model.save(str(tmp_path / "base"))
    for with_tags in (False, True):
        tokenizer = load_tokenizer(str(tmp_path / "base"), with_tags)
        save_tokenizer(tokenizer, tmp_path / "saved")
        for one in (tokenizer, load_tokenizer(str(tmp_path / "saved"), with_tags)):
            assert one(*PAIR)["input_ids"] == own.encode(*PAIR).ids and one.mask_token == "<mask>"
    assert tokenizer("A dog ")["grammar_ids"][-2:] == [NONE_TAG_ID] * 2  # a last space belongs to no word
    (tmp_path / "base/merges.txt").unlink()
    with pytest.raises(UserError, match=r"nor a merges\.txt"):
        load_tokenizer(str(tmp_path / "base"), with_tags=False)


def test_a_model_without_token_types_learns_the_roles_of_the_marked_predicate(cli, tmp_path):
    save_checkpoint("RoBERTa", "ForMaskedLM", tmp_path / "base")
    frames = [{"predicate": 1, "tags": ["O", "B-V", "O", "O"]}, {"predicate": 3, "tags": ["O", "O", "O", "B-V"]}]
    nouns = ["dog", "cat", "box", "hill", "river", "garden"]
    records = [{"tokens": [one, "found", other, "opened"], "frames": frames} for one in nouns for other in nouns]
    (tmp_path / "frames.jsonl").write_text("\n".join(map(json.dumps, records)))
    paths = ["--model", tmp_path / "base", "--data", tmp_path / "frames.jsonl", "--out", tmp_path / "run"]
    cli("finetune", "bio", *paths, "--train.epochs", 30, "--train.lr", 0.01)
    assert read_json(tmp_path / "run/metrics.json")["validation"]["f1"] > 0.9
    cli("export", tmp_path / "run", "--out", tmp_path / "stock", "--format", "bert")
    assert "token_type_ids" in transformers.AutoTokenizer.from_pretrained(tmp_path / "stock")("dog found")
