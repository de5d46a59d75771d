import re

import pytest
import torch

from set_lm.checkpoints.tag_sets import Tagging
from set_lm.errors import UserError
from set_lm.finetuning.config import BioConfig, ClassifyConfig
from set_lm.finetuning.readers import read_data
from set_lm.finetuning.starting_point import starting_model, starting_tokenizer
from set_lm.prediction.predictor import Predictor
from set_lm.text.chars import join
from tests import tagged_data
from tests.helpers import TINY_PRETRAINING, json_lines, main, read_json, weights, write_csv

ROWS = tagged_data.sentences(200)
QUICK = ["--train.recipe", "plain", "--train.epochs", 12, "--train.lr", 0.003, "--train.batch_size", 16]


def pretrain(folder, bert, rows, *options):
    source = tagged_data.write(folder / "text.conllu", rows)
    prepare = ["prepare", source, "--out", folder / "corpus", "--tokenizer", bert, "--validation_share", 0.2]
    assert main([*prepare, "--tagger", "given", "--workers", 1]) == 0
    shape = [*TINY_PRETRAINING[6 if options else 0 :], "--train.steps", 4]  # a model that goes on keeps its shape
    assert main(["pretrain", "--data", folder / "corpus", "--out", folder / "run", *shape, *options]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def base(bert, tmp_path_factory):
    return pretrain(tmp_path_factory.mktemp("given"), bert, ROWS)


@pytest.fixture(scope="module")
def classifier(base):
    data, out = tagged_data.write(base.with_name("data.jsonl"), ROWS), base.with_name("classifier")
    assert main(["finetune", "classify", "--model", base, "--data", data, "--out", out, *QUICK]) == 0
    return out


def test_a_classifier_learns_what_only_the_tags_show(cli, classifier, tmp_path):
    assert read_json(classifier / "metrics.json")["validation"]["accuracy"] == 1
    for suffix in tagged_data.WRITERS:
        answers = json_lines(cli("predict", classifier, tagged_data.write(tmp_path / f"a.{suffix}", ROWS[:20])))
        assert [answer["label"] for answer in answers] == [row[2] for row in ROWS[:20]]
    cli("predict", classifier, tmp_path / "a.jsonl", "--out", tmp_path / "answers.xlsx")
    cli("evaluate", "classify", "--model", classifier, "--data", tmp_path / "a.conllu", "--out", tmp_path / "scores")
    metrics = read_json(tmp_path / "scores/metrics.json")
    assert metrics["test"]["accuracy"] == 1 and metrics["baselines"]


def test_plain_text_and_another_tag_set_are_refused(cli, base, classifier, tmp_path):
    (plain := tmp_path / "a.txt").write_text("The dog found a box.\nA cat.\n")
    table = write_csv(tmp_path / "a.csv", [("text", "label"), ("a dog", "yes"), ("a cat", "no")])
    for arguments in (
        ["predict", classifier],
        ["predict", classifier, plain],
        ["evaluate", "classify", "--model", classifier, "--data", table],
        ["finetune", "classify", "--model", base, "--data", table, "--out", tmp_path / "out"],
    ):
        assert "must come with the data" in " ".join(cli(*arguments, fails=True).split())
    treebank = tagged_data.write(tmp_path / "a.conllu", ROWS)
    assert "not of the model's tag set" in cli("predict", classifier, treebank, "--tag_column", "xpos", fails=True)
    assert "not of the tag set" in cli("predict", classifier, plain, "--tagger", "nltk", fails=True)
    with pytest.raises(UserError, match="given plain text"):
        Predictor(str(classifier))(["a dog"])


def test_an_unseen_tag_is_no_tag_and_is_reported(classifier):
    predictor = Predictor(str(classifier))
    unseen, missing = (predictor([predictor.tokenizer.tagged(["a", "box"], ["DET", tag])])[0] for tag in ("NEW", "_"))
    assert unseen == missing | {"unknown_tags": ["NEW"]}


def test_a_span_labeller_learns_new_tags_beside_a_model_with_others(cli, pretrained, tmp_path):
    data = tagged_data.write(tmp_path / "a.conll", ROWS)
    cli(
        "finetune", "bio", "--model", pretrained, "--data", data, "--out", tmp_path / "out", "--tagger", "given", *QUICK
    )
    assert read_json(tmp_path / "out/metrics.json")["test"]["f1"] == 1
    answers = json_lines(cli("predict", tmp_path / "out", tagged_data.write(tmp_path / "a.conllu", ROWS[:20])))
    assert [len(answer["spans"]) for answer in answers] == [1 + (row[2] == "yes") for row in ROWS[:20]]
    cli("evaluate", "bio", "--model", tmp_path / "out", "--data", tmp_path / "a.conllu", "--out", tmp_path / "scores")
    assert read_json(tmp_path / "scores/metrics.json")["test"]["f1"] == 1


@pytest.fixture(scope="module")
def many_tags(bert, tmp_path_factory):
    rows = [(words, [f"{tag}{n % 60}" for tag in tags], *rest) for n, (words, tags, *rest) in enumerate(ROWS)]
    return pretrain(tmp_path_factory.mktemp("many"), bert, rows), rows


def test_the_vectors_of_another_tag_set_are_never_read(base, many_tags, tmp_path):
    renamed = tagged_data.write(tmp_path / "a.jsonl", tagged_data.sentences(50, rename=str.lower))
    for model in (base, many_tags[0]):
        config = ClassifyConfig(model=str(model), data=str(renamed), out=str(tmp_path / "out"))
        data = read_data(config)
        tokenizer = starting_tokenizer(config, data.task, data.splits)
        encoder = starting_model(config, data, tokenizer, seed=0).bert
        assert sorted(tokenizer.tag_ids) == ["aa", "bb", "det", "noun", "verb"]
        assert encoder.config.grammar == "none" and not encoder.grammar_table.weight.any()


def test_pretraining_goes_on_with_another_tag_set_from_zero(base, bert, tmp_path):
    options = ["--model.continue_from", base, "--train.lr", 0]
    run = pretrain(tmp_path, bert, tagged_data.sentences(200, rename=str.lower), *options)
    rows = list(Tagging.saved_with(str(run)).tag_set.ids.values())
    before, after = (weights(one)["bert.embeddings.word_embeddings.weight"][rows] for one in (base, run))
    assert before.any() and not after.any()


@pytest.mark.parametrize("new_tags", [1, 150])  # with 150, the vocabulary's unused rows no longer hold them all
def test_pretraining_goes_on_with_the_vectors_of_tags_whose_ids_have_moved(base, bert, tmp_path, new_tags):
    rows = [(words, [f"A{n % new_tags}", *tags[1:]], *rest) for n, (words, tags, *rest) in enumerate(ROWS)]
    run = pretrain(tmp_path, bert, rows, "--model.continue_from", base, "--train.lr", 0)
    old_ids, new_ids = (Tagging.saved_with(str(one)).tag_set.ids for one in (base, run))
    before = weights(base)["bert.embeddings.word_embeddings.weight"]
    after = weights(run)["bert.grammar_table.weight" if new_tags > 1 else "bert.embeddings.word_embeddings.weight"]
    assert old_ids["NOUN"] != new_ids["NOUN"] and not after[new_ids["A0"]].any()
    assert all(torch.equal(before[old_ids[tag]], after[new_ids[tag]]) for tag in old_ids)


def test_a_span_labeller_that_drops_given_tags_still_finds_verbs(base, tmp_path):
    data = tagged_data.write(tmp_path / "a.jsonl", ROWS)
    config = BioConfig(model=str(base), data=str(data), out=str(tmp_path / "out"), grammar="none")
    data = read_data(config)
    annotation = starting_tokenizer(config, data.task, data.splits).annotator.annotate(*join(["She opened the box."]))
    assert annotation.is_verb.tolist() == [False, True, False, False, False]


@pytest.mark.parametrize("form", ["set", "bert"])
def test_a_model_with_more_tags_than_free_rows_is_exported(cli, many_tags, tmp_path, form):
    run, rows = many_tags
    words, tags = ["[MASK]", *rows[59][0][1:]], rows[59][1]
    predictor = Predictor(str(run))
    assert predictor.tokenizer.tag_set.id_of(tags[2]) > 255
    for _ in range(2):  # the second time compares the export with the model
        cli("export", run, "--format", form, "--out", tmp_path / "export")
    card, scope = (tmp_path / "export/README.md").read_text(), {}
    assert "English" not in card and "language: en" not in card
    exec(
        re.search(r"```python\n(.*?)```", card, re.DOTALL)[1].replace('"export"', repr(str(tmp_path / "export"))), scope
    )
    (expected,) = predictor([predictor.tokenizer.tagged(words, tags)])[0]["masks"]
    found = scope["pipe"](scope["pipe"].tokenizer.tagged(words, tags))
    torch.testing.assert_close(*([one["score"] for one in side] for side in (found, expected)), atol=1e-6, rtol=0)


def test_french_gets_english_tags_only_on_request(cli, pretrained, tmp_path, capsys):
    rows = [(f"{text} {n}", "ab"[n % 2]) for n in range(10) for text in tagged_data.FRENCH]
    data = write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    command = ["finetune", "classify", "--model", pretrained, "--data", data, "--train.recipe", "plain", "--out"]
    assert "does not look like English" in cli(*command, tmp_path / "a", fails=True)
    cli(*command, tmp_path / "a", "--tagger", "nltk")
    cli(*command, tmp_path / "b", "--grammar", "none")
    for model, is_warned in ((tmp_path / "a", True), (tmp_path / "b", False)):
        for command in (["predict", model, data], ["evaluate", "classify", "--model", model, "--data", data]):
            assert main(command) == 0
            assert ("does not look like English" in " ".join(capsys.readouterr().err.split())) == is_warned
