"""What the first release wrote still opens, resumes and predicts the same. `write_fixtures.py` made the archive."""

from pathlib import Path

import pytest
import torch
import transformers

from set_lm import SetTokenizer
from set_lm.corpus.shards import Corpus
from set_lm.prediction.predictor import Predictor
from set_lm.settings.defaults import dotted
from tests.helpers import contents, read_json
from tests.released.write_fixtures import EXPORTS, FINISHED, STOP_STEP, STOPPED


def leaves(value):
    """Nested lists and dicts as one flat dict, which `pytest.approx` can compare."""

    def with_dicts(value):
        pairs = enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else None
        return value if pairs is None else {key: with_dicts(inner) for key, inner in pairs}

    return dotted(with_dicts(value))


def assert_same_answers(folder, texts, answers, tolerance):
    """A later release may add fields to an answer."""
    ours, theirs = leaves(Predictor(folder)(texts)), leaves(answers)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=tolerance)


def test_the_corpus_opens_and_is_not_made_again(cli, expected):
    before = contents(Path("corpus"))
    assert Corpus.open("corpus").manifest["counts"]["sentences"]["kept"] == 300
    cli("inspect", "corpus")
    cli(*expected["commands"]["corpus"].split())
    assert contents(Path("corpus")) == before


@pytest.mark.parametrize("out", FINISHED)
def test_a_finished_run_is_not_trained_again_and_predicts_the_same(cli, expected, out, monkeypatch):
    monkeypatch.setattr("set_lm.training.step.Stepper.step", lambda *_: pytest.fail("It trains again."))
    cli(*expected["commands"][out].split())
    cli(*expected["commands"][out].partition(" --")[0].split(), "--config", f"{out}/config.yaml")
    ours, theirs = leaves(read_json(f"{out}/metrics.json")), leaves(expected["metrics"][out])
    scores = {name: score for name, score in theirs.items() if isinstance(score, float)}
    assert scores and {name: ours[name] for name in scores} == pytest.approx(scores)
    if out in expected["answers"]:
        assert_same_answers(out, expected["texts"], expected["answers"][out], 1e-5)


@pytest.mark.parametrize("out", STOPPED)
def test_a_stopped_run_resumes_and_ends_where_the_release_would(cli, expected, out, monkeypatch):
    steps = []
    monkeypatch.setattr("set_lm.training.loop.Meter.update", lambda _, step, __: steps.append(step))
    cli(*expected["commands"][out].split())
    assert steps[0] > STOP_STEP
    validation = expected["metrics"][out]["validation"]
    assert read_json(f"{out}/metrics.json")["validation"] == pytest.approx(validation, abs=1e-3)
    assert_same_answers(out, expected["texts"], expected["answers"][out], 1e-3)


def test_a_finished_sweep_takes_another_seed_and_refuses_another_setting(cli, expected):
    command, first = expected["commands"]["classifier"].split(), Path("classifier/runs/lr-0.03-seed-0/final")
    before = contents(first)
    assert "train.epochs was 6" in cli(*command, "--train.epochs", 3, fails=True)
    cli(*command, "--seeds", 2)
    assert len(read_json("classifier/metrics.json")["runs"]) == 2 and contents(first) == before


@pytest.mark.parametrize("out", EXPORTS)
def test_an_export_predicts_the_same_and_is_not_made_again(cli, expected, out):
    texts, answers = expected["texts"][:2], expected["answers"]["classifier"][:2]
    tokenizer = SetTokenizer.from_pretrained(out)
    if out == "export-onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(f"{out}/model.onnx")
        logits = torch.from_numpy(session.run(None, dict(tokenizer(texts, padding=True, return_tensors="np")))[0])
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(out, trust_remote_code=False)
        logits = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits
    assert logits.softmax(1).max(1).values.tolist() == pytest.approx([one["score"] for one in answers], abs=1e-5)
    assert [("blame", "praise")[number] for number in logits.argmax(1)] == [one["label"] for one in answers]
    if out != "export-bert":
        assert_same_answers(out, texts, answers, 1e-5)
    before = contents(Path(out))
    cli(*EXPORTS[out].split(), "--out", out)
    after = contents(Path(out))
    assert {name for name in before | after if before.get(name) != after.get(name)} == {"README.md", "export.json"}
    assert b"4 of 14 test" in after["README.md"]  # the release left this overlap off the card


def test_an_overlap_that_the_release_left_among_its_notes_stands_beside_the_score(cli, expected):
    overlap = "4 of 14 test"
    cli("export", "classifier", "--out", "card")
    assert overlap in Path("card/README.md").read_text()
    for out in ("classifier", "comparison"):
        assert cli(*expected["commands"][out].split()).count(overlap) == 1
        assert overlap in read_json(f"{out}/metrics.json")["overlaps"][0]
    assert overlap in Path("comparison/report.html").read_text()


@pytest.mark.parametrize("out", ["classifier", "stopped-labeller", "comparison"])
def test_a_run_without_fingerprints_is_still_refused_once_its_base_changed(cli, expected, out):
    command, before = expected["commands"][out].split(), contents(Path(out))
    for file, old, new, message in (
        ("config.json", '"gelu', '"relu', "hidden_act was gelu and is now relu"),
        ("tokenizer.json", '"dog"', '"hound"', "its tokenizer gives other ids"),
    ):
        path = Path("pretrained/final", file)
        original = path.read_text()
        path.write_text(original.replace(old, new))
        assert message in cli(*command, fails=True)
        path.write_text(original)
    assert contents(Path(out)) == before
