import shutil

import numpy as np

from set_lm.evaluation.compare import paired_interval, verdict
from set_lm.evaluation.report import render_report
from tests import made_up
from tests.helpers import contents, json_lines, read_json, write_csv


def test_the_interval_covers_seed_noise_and_test_set_noise():
    generator = np.random.default_rng(0)
    for seed_noise, test_noise in ((1, 0.1), (0.1, 1), (1, 1)):
        covered = 0
        for _ in range(400):
            by_seed = generator.normal(0, test_noise) + generator.normal(0, seed_noise, 3)
            low, high = paired_interval(by_seed, generator.normal(5, test_noise, 300))
            covered += low <= 0 <= high
        assert covered / 400 > 0.92
    assert verdict(paired_interval(np.array([4.9, 5, 5.1]), generator.normal(5, 1, 300)), 3) == "better"


def test_verdicts():
    intervals = ([-1, 1], [1, 2], [-2, -1])
    assert [verdict(interval, 3) for interval in intervals] == ["within noise", "better", "worse"]
    assert verdict([1, 2], 1) == "unclear: one seed"


def test_a_comparison_finds_a_real_effect_resumes_and_escapes_text(cli, bert, tmp_path):
    """As in the classifier's test, only the tagger sees the capital that decides the class."""
    hostile = "<script>alert(1)</script> $^$"
    pairs = [(f"{text} Near the river.", f"{text} Near the River.") for text in made_up.sentences(150)]
    rows = [("text", "label"), *(row for pair in pairs for row in zip(pair, ("common", hostile), strict=True))]
    out = tmp_path / "out"
    command = ["compare", "classify", "--model", bert, "--data", write_csv(tmp_path / "a.csv", rows), "--out", out]
    command += ["--train.lr", 2e-3, "--train.epochs", 8, "--variants", "none"]
    assert "No variant differs" in cli(*command)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*/runs/*/metrics.json")}
    shown = cli(*command, "pos-add-input")
    assert len(finished) == 6 and all(path.stat().st_mtime_ns == stamp for path, stamp in finished.items())
    assert "Better than the baseline: pos-add-input." in shown and "within noise" in shown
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
    assert f"Closer to the right value than the baseline: {variant['won']} examples" in page
    assert "local model 2" in page and "secret/tags is called local model 1" in shown
    assert not any(path in page for path in ("secret/", pretrained.name, str(tmp_path.parent)))
