import csv

import pytest
import torch
import transformers

from set_lm.errors import UserError
from set_lm.prediction.output import readable
from set_lm.prediction.predictor import Predictor
from tests.helpers import json_lines

LABELS = ["=rare", "urgent", "né"]


@pytest.fixture
def classifier(bert, tmp_path):
    """A model whose logits are the same for every text."""

    def save(logits, problem_type):
        names = dict(enumerate(LABELS[: len(logits)]))
        model = transformers.BertForSequenceClassification.from_pretrained(
            bert, id2label=names, problem_type=problem_type
        )
        model.classifier.weight.data.zero_()
        model.classifier.bias.data = torch.tensor(logits)
        for part in (model, transformers.BertTokenizer.from_pretrained(bert)):
            part.save_pretrained(tmp_path / "model")
        (tmp_path / "in.txt").write_text("A dog.\n")
        return tmp_path / "model"

    return save


def csv_row(cli, model, *options):
    (model.parent / "out.csv").unlink(missing_ok=True)
    cli("predict", model, model.parent / "in.txt", "--out", model.parent / "out.csv", *options)
    (row,) = csv.DictReader((model.parent / "out.csv").read_text("utf-8-sig").splitlines())
    return row


@pytest.mark.parametrize(
    ("logits", "labels"), [([-4.0, 1.0, 2.0], ["né", "urgent"]), ([-5.0, -9.0, -1000.0], []), ([0.5], ["=rare"])]
)
def test_each_of_several_labels_has_its_own_sigmoid(cli, classifier, logits, labels):
    model = classifier(logits, "multi_label_classification")
    shares = dict(zip(LABELS, torch.tensor(logits).sigmoid().tolist(), strict=False))
    (answer,) = Predictor(str(model))(["A dog."])
    assert answer == {
        "text": "A dog.",
        "labels": labels,
        "scores": pytest.approx({name: shares[name] for name in labels}),
    }
    assert readable(answer, Predictor(str(model)).task).startswith(f"{', '.join(labels) or '(no label)'}  A dog.")
    row = csv_row(cli, model, "--top_k", 9)
    assert row["labels"].removeprefix("'") == ", ".join(labels)
    assert {name: float(row[f"score_{name}"]) for name in shares} == pytest.approx(shares)


def test_top_k_gives_the_best_classes_scores(cli, classifier, tmp_path):
    model = classifier([0.0, 2.0, 1.0], None)
    _, best, second = torch.tensor([0.0, 2.0, 1.0]).softmax(0).tolist()
    (answer,) = json_lines(cli("predict", model, tmp_path / "in.txt", "--top_k", 2))
    assert (answer["label"], list(answer["scores"])) == ("urgent", ["urgent", "né"])
    assert [answer["score"], *answer["scores"].values()] == pytest.approx([best, best, second])
    assert readable(answer, Predictor(str(model)).task) == "urgent  0.665  A dog.\n  urgent 0.665, né 0.245"
    assert list(csv_row(cli, model)) == ["text", "text_pair", "label", "score", "truncated"]
    row = csv_row(cli, model, "--top_k", 2)
    assert (row["label_2"], float(row["score_2"])) == ("né", pytest.approx(second)) and "label_1" not in row
    row = csv_row(cli, model, "--top_k", 3)
    assert [float(row[f"score_{name}"]) for name in LABELS] == pytest.approx(
        [1 - best - second, best, second], abs=1e-6
    )
    with pytest.raises(UserError, match="at least 1"):
        Predictor(str(model), top_k=0)


def test_a_regression_gives_each_of_its_values_and_takes_no_top_k(cli, classifier, tmp_path):
    model = classifier([-1.5, 4.0], "regression")
    (answer,) = Predictor(str(model))(["A dog."])
    assert answer == {"text": "A dog.", "scores": {"=rare": -1.5, "urgent": 4.0}}
    assert readable(answer, Predictor(str(model)).task) == "A dog.\n  =rare -1.500, urgent 4.000"
    assert csv_row(cli, model).items() >= {"score_=rare": "-1.5", "score_urgent": "4.0"}.items()
    assert "Leave --top_k out" in cli("predict", model, tmp_path / "in.txt", "--top_k", 5, fails=True)
    assert Predictor(str(classifier([-1.5], None)))(["A dog."]) == [{"text": "A dog.", "label": None, "score": -1.5}]
