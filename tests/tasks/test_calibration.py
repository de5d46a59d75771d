import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from set_lm.checkpoints.loading import head_class, load_for_new_task
from set_lm.data.splits import TextSplit
from set_lm.prediction.predictor import Predictor
from set_lm.tasks.classification import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Classification
from set_lm.tasks.inference import run_model, sigmoid, softmax
from tests import made_up

LABELS = ["a", "b", "c"]


def calibrate(problem_type, labels, logits):
    return Classification(LABELS, problem_type, False).calibrate(TextSplit([], labels), logits)


@pytest.mark.parametrize("temperature", [0.1, 4.0])
def test_the_true_temperature_is_found(temperature):
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 2, (3000, 3))
    classes = (logits + generator.gumbel(size=logits.shape)).argmax(1)
    assert calibrate(SINGLE_LABEL, classes, logits / temperature).scale == pytest.approx(temperature, rel=0.08)


@pytest.mark.parametrize("margin", [0.3, 3, 30])
def test_eight_rows_without_an_error_do_not_give_certainty(margin):
    classes = np.arange(8) % 3
    logits = margin * np.eye(3)[classes]
    assert softmax(calibrate(SINGLE_LABEL, classes, logits).logits(logits)).max() == pytest.approx(0.9, abs=0.05)
    several = calibrate(MULTI_LABEL, np.eye(3)[classes], logits)
    probabilities = sigmoid(several.logits(logits))
    assert probabilities.max() < 0.97 and ((probabilities > several.thresholds) == np.eye(3)[classes]).all()


def test_a_model_that_is_always_wrong_keeps_its_answers_but_not_its_confidence():
    logits = 5 * np.eye(3)[[1, 2, 0] * 3]
    calibrated = calibrate(SINGLE_LABEL, np.array([0, 1, 2] * 3), logits).logits(logits)
    assert (calibrated.argmax(1) == logits.argmax(1)).all() and softmax(calibrated).max() < 0.4


def test_several_labels_get_true_probabilities_and_thresholds_that_help_on_new_rows():
    generator = np.random.default_rng(0)
    true = generator.normal([-1, -3, -4], 1.5, (8000, 3))
    applies, logits = (generator.random(true.shape) < sigmoid(true)).astype(np.float32), true / 3 + [1, 0, 2]
    calibration = calibrate(MULTI_LABEL, applies[:4000], logits[:4000])
    probabilities = sigmoid(calibration.logits(logits[4000:]))
    assert abs(probabilities - sigmoid(true[4000:])).mean() < 0.01
    chosen, half = (
        f1_score(applies[4000:], probabilities > at, average="macro") for at in (calibration.thresholds, 0.5)
    )
    assert chosen > half + 0.05


@pytest.mark.parametrize(
    ("task", "labels"),
    [
        (Classification(LABELS, SINGLE_LABEL, False), np.arange(12) % 3),
        (Classification(LABELS, MULTI_LABEL, False), np.eye(4, 3, dtype=np.float32)[np.arange(12) % 4]),
        (Classification(["value"], REGRESSION, False, target_mean=5e6, target_std=2e6), np.tile([3e6, 7e6], 6)),
    ],
)
def test_a_saved_model_gives_the_calibrated_answers(bert, tokenizer, tmp_path, task, labels):
    torch.manual_seed(0)
    model, _ = load_for_new_task(head_class(task.head), str(bert), **task.model_settings)
    model.classifier.weight.data.normal_()
    split = TextSplit([(text,) for text in made_up.sentences(12)], labels)
    examples, _ = task.encode(tokenizer, "dev", split, 64)
    logits = np.concatenate(run_model(model, examples, task.logits))
    calibration = task.calibrate(split, logits)
    expected = task.calibrated(calibration).decode(split, calibration.logits(logits))
    calibration.fold_into(model)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    for answer, wanted in zip(Predictor(str(tmp_path))(split.texts), expected, strict=True):
        assert (answer.get("label"), answer.get("labels")) == (wanted.get("label"), wanted.get("labels"))
        key = "scores" if task.problem_type == MULTI_LABEL else "score"
        assert answer[key] == pytest.approx(wanted[key], rel=1e-3)
    if task.problem_type == REGRESSION:
        assert set(examples.labels) == {-1, 1} and calibration.logits(examples.labels).tolist() == labels.tolist()
    if task.problem_type == MULTI_LABEL:
        assert max(calibration.thresholds) < 0.5 and any(answer["labels"] for answer in expected)
