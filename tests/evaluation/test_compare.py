import csv
import shutil

import numpy as np
import pytest

from set_lm.evaluation.report import render_report
from set_lm.prediction.predictor import Predictor
from tests import made_up
from tests.helpers import contents, json_lines, read_json, write_csv


def test_a_comparison_finds_a_real_effect_resumes_and_escapes_text(cli, bert, tmp_path):
    """As in the classifier's test, only the tagger sees the capital that decides the class."""
    hostile = "<script>alert(1)</script> $^$"
    pairs = [(f"{text} Near the river.", f"{text} Near the River.") for text in made_up.sentences(150)]
    rows = [("text", "label"), *(row for pair in pairs for row in zip(pair, ("common", hostile), strict=True))]
    out = tmp_path / "out"
    command = ["compare", "classify", "--model", bert, "--data", write_csv(tmp_path / "a.csv", rows), "--out", out]
    command += ["--train.lr", 2e-3, "--train.epochs", 8, "--seeds", 3, "--variants", "none"]
    assert "No difference over 1 point: none (no grammar)." in cli(*command)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*/runs/*/metrics.json")}
    shown = cli(*command, "pos-add-input")
    assert len(finished) == 6 and all(path.stat().st_mtime_ns == stamp for path, stamp in finished.items())
    assert "Helps: pos-add-input." in shown and "own tags removed" not in shown
    comparison = read_json(out / "metrics.json")
    assert comparison["variants"]["none"]["interval"] == [0, 0]
    assert comparison["variants"]["pos-add-input"]["won"] > comparison["variants"]["pos-add-input"]["lost"]
    page = (out / "report.html").read_text()
    assert page == render_report(comparison)
    assert "<script" not in page and "&lt;script&gt;" in page and page.count('src="') == page.count('src="data:') == 4
    before = contents(out)
    assert "dropout was" in cli(*command, "pos-add-input", "pos-add-output", "--dropout", 0, fails=True)
    assert contents(out) == before
    assert "is no variant" in cli(*command, "pos-add", fails=True)


def test_in_a_regression_the_closer_answer_wins_and_the_report_holds_no_path(
    cli, bert, pretrained, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = [(text, text, 4.5 * (label == "praise") + 0.125) for text, label in made_up.reviews(130)]
    for split, part in (("train", rows[:100]), ("dev", rows[100:])):
        write_csv(tmp_path / f"{split}.tsv", [("sentence1", "sentence2", "score"), *part], delimiter="\t")
    with (tmp_path / "train.tsv").open("a") as file:
        file.write("A row that is cut short, which gives a note with this file's path\n")
    shutil.copytree(pretrained / "final", "secret/tags")
    command = ["compare", "glue", "stsb", "--model", bert, "--data", tmp_path, "--out", "out", "--seeds", 1]
    shown = cli(*command, "--variants", "secret/tags", pretrained)

    def errors(folder):
        predictions = json_lines((folder / "predictions-validation.jsonl").read_text())
        return np.array([abs(one["score"] - one["gold"]) for one in predictions])

    gains = errors(tmp_path / "out/baseline") - errors(next((tmp_path / "out").glob("model-*")))
    variant = read_json("out/metrics.json")["variants"]["secret/tags"]
    assert (variant["won"], variant["lost"]) == ((gains > 0).sum(), (gains < 0).sum())
    assert variant["won"] + variant["lost"] == 30 and variant["examples"]
    for _, gold, theirs, ours in variant["examples"]:
        assert abs(float(ours) - float(gold)) <= abs(float(theirs) - float(gold))
    page = (tmp_path / "out/report.html").read_text()
    assert f"Closer to the right answer than the baseline: {variant['won']:.1f} examples" in page
    assert "local model 2" in page and "secret/tags is called local model 1" in shown
    assert not any(path in page for path in ("secret/", pretrained.name, str(tmp_path.parent)))


@pytest.fixture
def capitals(tmp_path):
    """Only a capital, which an uncased model cannot see, marks the span. The gold tags mark it too."""
    rows = []
    for number, text in enumerate(made_up.sentences(120)):
        name = ("river", "NN", "O") if number % 2 else ("River", "NNP", "B-Place")
        words = [*((word, "DT", "O") for word in text.removesuffix(".").split()[:4]), ("near", "IN", "O"), name]
        rows += [*map(" ".join, [*words, (str(number), "CD", "O")]), ""]
    (tmp_path / "spans.conll").write_text("\n".join(rows))
    return tmp_path / "spans.conll"


def test_the_controls_tell_information_from_parameters_along_a_curve(cli, bert, capitals, tmp_path):
    out, controls = tmp_path / "out", [f"{kind}-add-input" for kind in ("shuffled", "shape", "gold")]
    command = ["compare", "bio", "--model", bert, "--data", capitals, "--out", out, "--variants", *controls]
    command += ["--seeds", 1, "--train.epochs", 12, "--train.lr", 3e-3, "--tag_column", 2]
    assert "has only 84" in cli(*command, "--train_sizes", 85, fails=True)
    cli(*command, "--train_sizes", 60)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*/*/*/metrics.json")}
    shown = cli(*command, "--train_sizes", "60,8")
    assert len(finished) == 4 and all(path.stat().st_mtime_ns == stamp for path, stamp in finished.items())
    comparison = read_json(out / "metrics.json")
    shuffled, shape, gold = (comparison["variants"][name] for name in controls)
    assert shuffled["mean"] < 0.8 and shape["mean"] == gold["mean"] == 1
    for variant in (shuffled, shape):
        assert variant["worth_of_wins"] + variant["worth_of_losses"] == pytest.approx(variant["difference"])
    assert shape["won"] > shape["lost"] == 0
    assert 0.4 < comparison["tagger_accuracy"] < 0.9 and "With 8 training examples" in shown
    rows = list(csv.DictReader((out / "table.csv").read_text().splitlines()))
    assert [(row["variant"], row["train_size"]) for row in rows] == [
        (name, size) for size in ("8", "60") for name in ("baseline", *controls)
    ]
    assert [float(rows[-1][key]) for key in ("low", "high")] == gold["interval"] and rows[0]["low"] == ""
    assert "95\\% interval" in (out / "table.tex").read_text()
    small = out / "size-8/seed-0/shape-add-input"
    assert read_json(small / "final/config.json")["history"][-1]["data"].startswith("8 of 84")
    (answer,) = Predictor(out / "size-60/seed-0/shape-add-input")(["The dog found a near River 7"])
    assert [span["text"] for span in answer["spans"]] == ["River"]


def test_several_pretrained_models_count_as_the_repeats_and_removing_tags_is_called_damage(
    cli, bert, pretrained, capitals, tmp_path
):
    shutil.copytree(bert, tmp_path / "again")
    twins, out = f"{bert},{tmp_path / 'again'}", tmp_path / "out"
    command = ["compare", "bio", "--data", capitals, "--out", out, "--seeds", 2, "--train.epochs", 1]
    assert "equally long" in cli(*command, "--model", twins, "--variants", f"{twins},{pretrained}", fails=True)
    shown = cli(*command, "--model", pretrained, "--variants", twins, "none")
    assert "none (own tags removed)" in shown and "measures damage" in shown
    variants = read_json(out / "metrics.json")["variants"]
    assert [one["pretrained_models"] for one in variants.values()] == [1, 2, 1]
    starts = [path.read_text().partition("\n")[0] for path in sorted(out.glob("*/seed-*/model-*/config.yaml"))]
    assert starts == [f"model: {model}" for model in twins.split(",") * 2]
    assert str(tmp_path) not in (out / "report.html").read_text() + (out / "table.csv").read_text()
