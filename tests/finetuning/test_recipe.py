import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression

from set_lm.finetuning import runner
from set_lm.finetuning.config import BioConfig, ClassifyConfig, FinetuneSchedule, GlueConfig
from set_lm.finetuning.linear_probe import fit_linear_layer
from set_lm.finetuning.readers import read_data
from set_lm.finetuning.recipe import class_weights, default_schedule, freezes_embeddings, with_schedule
from set_lm.prediction.predictor import Predictor
from tests import made_up
from tests.helpers import json_lines, read_json, weights, write_csv

NAMES = {"model": "", "out": "", "tagger": "nltk"}


def file_of(tmp_path, rows, name="data.csv"):
    return write_csv(tmp_path / name, [("text", "label"), *rows])


def read(tmp_path, rows, **options):
    return read_data(ClassifyConfig(**NAMES, data=str(file_of(tmp_path, rows)), **options))


def test_the_probe_equals_scikit_learns_weighted_regression():
    generator = np.random.default_rng(0)
    labels = generator.choice(3, 90, p=[0.7, 0.2, 0.1])
    features = (generator.normal(size=(90, 8)) + 2 * np.eye(8)[labels] + 5).astype(np.float32)
    by_row = class_weights(labels, 3)[labels]

    def loss(logits):
        return torch.nn.functional.cross_entropy(logits, torch.tensor(labels), reduction="none") @ torch.tensor(by_row)

    weight, bias = fit_linear_layer(torch.tensor(features), 3, loss, penalty=2)
    centred = features - features.mean(0)
    scaled = centred / np.sqrt((centred**2).sum(1).mean())
    expected = LogisticRegression(alpha=2, tol=1e-8).fit(scaled, labels, by_row).predict_proba(scaled)
    assert np.allclose((torch.tensor(features) @ weight.T + bias).softmax(1), expected, atol=2e-3)


def test_classes_count_the_same_unless_they_are_very_rare():
    labels = np.repeat([0, 1, 2], [100, 20, 1])
    by_class = class_weights(labels, 4)
    assert np.allclose(by_class / by_class[0], [1, 5, 10, 10]) and np.isclose(by_class[labels].mean(), 1)
    assert class_weights(np.ones(5), 1) is None


@pytest.mark.parametrize("config", [ClassifyConfig(**NAMES, data=""), BioConfig(**NAMES, data="")])
def test_a_small_set_gets_more_epochs_of_smaller_batches(config):
    small, large = (default_schedule(config, rows, processes=1) for rows in (40, 40_000))
    assert small["epochs"] > large["epochs"] and small["batch_size"] < large["batch_size"]
    assert default_schedule(config, 40, processes=64)["batch_size"] == 64


def test_glue_keeps_the_usual_schedule_and_the_users_settings_win():
    defaults = default_schedule(GlueConfig(**NAMES), 40, processes=1)
    assert defaults == {"epochs": 3, "batch_size": 32}
    own = ClassifyConfig(**NAMES, data="", train=FinetuneSchedule(epochs=0.5, batch_size=7))
    assert with_schedule(own, defaults) == own


def test_a_narrow_classifier_trains_its_embeddings_once_it_has_many_rows():
    config = ClassifyConfig(**NAMES, data="")
    assert freezes_embeddings(config, 200, 144) and freezes_embeddings(config, 9_000, 384)
    assert not freezes_embeddings(config, 9_000, 144) and not freezes_embeddings(GlueConfig(**NAMES), 200, 384)


def test_folds_score_each_row_once_and_keep_copies_together(tmp_path):
    rows = made_up.reviews(60)
    data = read(tmp_path, [*rows, *((text.upper(), label) for text, label in rows[:20]), ("Alone.", "single")])
    train, dev = data.splits["train"], data.splits["validation"]
    assert len(data.folds) == 3 and len(train) == 81 and data.description.startswith("81 examples")
    assert dev.texts == [text for fold in data.folds for text in train.rows(fold).texts]
    assert sorted(dev.texts) == sorted(set(train.texts) - {("Alone.",)})
    for fold in data.folds:
        held_out, rest = ({text.lower() for (text,) in train.rows(mask).texts} for mask in (fold, ~fold))
        assert not held_out & rest


@pytest.mark.parametrize(
    ("rows", "options", "folds"),
    [
        (800, {}, 1),
        (3000, {}, 0),
        (60, {"dev_share": 0.3}, 1),
        (60, {"train": FinetuneSchedule(recipe="plain")}, 0),
    ],
)
def test_the_size_of_the_file_decides_the_fits(tmp_path, rows, options, folds):
    data = read(tmp_path, made_up.reviews(rows), **options)
    assert len(data.folds) == folds and (len(data.splits["train"]) == rows) == bool(folds)


def test_labels_without_a_pattern_score_as_chance(cli, bert, tmp_path):
    """A model or a baseline that had seen the rows it is scored on would know their labels."""
    generator = np.random.default_rng(0)
    words = ("".join(generator.choice(list("abcdefghij"), 6)) for _ in range(90))
    data = file_of(tmp_path, zip(words, generator.permutation(list("abc") * 30), strict=True))
    options = ("--train.epochs", 20, "--train.lr", 3e-3)
    cli("finetune", "classify", "--model", bert, "--data", data, "--test", data, "--out", tmp_path / "run", *options)
    metrics = read_json(tmp_path / "run/metrics.json")
    for scores in (metrics, metrics["baselines"]["tfidf"]):
        assert scores["validation"]["accuracy"] < 0.55 and scores["test"]["accuracy"] > 0.75
    answers = json_lines((tmp_path / "run/predictions-test.jsonl").read_text())
    assert np.mean([answer["score"] for answer in answers]) < 0.6  # calibrated on the rows that it had not seen
    again = Predictor(tmp_path / "run")([answer["text"] for answer in answers])
    assert np.allclose([one["score"] for one in again], [one["score"] for one in answers], atol=1e-5)


def test_a_few_rows_are_learned_and_a_killed_run_keeps_its_folds(cli, bert, tmp_path, monkeypatch):
    command = ("finetune", "classify", "--model", bert, "--data", file_of(tmp_path, made_up.reviews(90)), "--out")
    cli(*command, tmp_path / "whole")
    metrics = read_json(tmp_path / "whole/metrics.json")
    assert metrics["validation"]["accuracy"] > 0.7  # the encoder is random, and chance is 0.5
    embeddings = load_file(bert / "model.safetensors")["embeddings.word_embeddings.weight"]
    assert weights(tmp_path / "whole")["bert.embeddings.word_embeddings.weight"].equal(embeddings)

    trained, train = [], runner.train

    def killed_in_the_third_fit(training, tokenizer, folder, *arguments):
        trained.append(folder.name)
        if len(trained) == 3:
            raise MemoryError
        train(training, tokenizer, folder, *arguments)

    monkeypatch.setattr(runner, "train", killed_in_the_third_fit)
    with pytest.raises(MemoryError):
        cli(*command, tmp_path / "killed")
    monkeypatch.setattr("set_lm.finetuning.sweep.default_schedule", lambda *_: {"epochs": 1})  # as in a later release
    cli(*command, tmp_path / "killed")
    assert trained[:4] == ["fold-1", "fold-2", "fold-3", "fold-3"] and len(trained) == 5
    assert read_json(tmp_path / "killed/metrics.json") == metrics
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), rtol=0, atol=0)


def test_a_regression_answers_in_the_units_of_its_targets(cli, bert, tmp_path):
    rows = [(text, 2e6 + 5e5 * (label == "praise") + n / 7) for n, (text, label) in enumerate(made_up.reviews(90))]
    cli("finetune", "classify", "--model", bert, "--data", file_of(tmp_path, rows), "--out", tmp_path / "run")
    assert read_json(tmp_path / "run/metrics.json")["validation"]["mae"] < 2e5  # the mean would be off by 2.5e5
    answers = Predictor(tmp_path / "run")([text for text, _ in rows])
    assert np.mean([abs(answer["score"] - value) for answer, (_, value) in zip(answers, rows, strict=True)]) < 2e5
