import re

import pytest

from set_lm.scoring import tfidf_baseline
from set_lm.scoring.remarks import ADVICE, shown_interval
from tests import made_up
from tests.helpers import read_json, write_csv


@pytest.fixture
def options(bert, tmp_path):
    data = write_csv(tmp_path / "a.csv", [("text", "label"), *made_up.reviews(200)])
    return ["classify", "--model", bert, "--data", data, "--out", tmp_path / "out", "--train.epochs", 1]


@pytest.fixture
def fits(monkeypatch):
    """The number of training rows in each fit of the TF-IDF baseline."""
    sizes, fit = [], tfidf_baseline.tfidf_answers

    def counted(task, train, *others):
        sizes.append(len(train.texts))
        return fit(task, train, *others)

    monkeypatch.setattr(tfidf_baseline, "tfidf_answers", counted)
    return sizes


def test_a_model_that_loses_is_told_so_in_the_table_the_metrics_and_the_card(cli, options, fits, tmp_path):
    shown = cli("finetune", *options, "--train.lr", 0)
    metrics = read_json(tmp_path / "out/metrics.json")
    assert metrics["baselines"]["tfidf"]["validation"]["accuracy"] == 1
    assert metrics["baselines"]["majority"] == metrics["majority_baseline"]
    low, high = interval = metrics["intervals"]["validation"]["accuracy"]
    assert low < metrics["validation"]["accuracy"] < high
    (warning,) = (one for one in metrics["warnings"] if "loses to the TF-IDF baseline" in one)
    assert shown_interval(interval) in shown and warning in shown and ADVICE in shown
    fitted = len(fits)
    assert cli("finetune", *options, "--train.lr", 0) == shown and len(fits) == fitted > 0
    cli("export", tmp_path / "out", "--out", tmp_path / "export")
    card, majority = (tmp_path / "export/README.md").read_text(), metrics["majority_baseline"]["validation"]["accuracy"]
    assert f"% | {shown_interval(interval)} | 100.0% | {majority:.1%} |" in card and warning in card


def test_a_comparison_fits_the_baseline_once_and_shows_it(cli, options, fits, tmp_path):
    command = ["compare", *options, "--train.lr", 0, "--variants", "none", "--seeds", 1]
    shown = cli(*command)
    assert cli(*command) == shown and len(fits) == 1
    comparison, page = read_json(tmp_path / "out/metrics.json"), (tmp_path / "out/report.html").read_text()
    assert comparison["baselines"] == {"tfidf": 1, "majority": comparison["majority_baseline"]}
    assert re.search(r"TF-IDF baseline(<td[^>]*>[^<]*){2}<td[^>]*>100\.0", page)
    for text in (shown, page):
        assert (
            "Every variant loses" in text and shown_interval(comparison["variants"]["none"]["score_interval"]) in text
        )


def test_a_regressions_errors_are_shown_in_its_own_units(cli, options, tmp_path):
    rows = [(text, 250_000 * (label == "praise") + row + 0.5) for row, (text, label) in enumerate(made_up.reviews(60))]
    write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    shown = cli("finetune", *options, "--train.lr", 0)
    cli("export", tmp_path / "out", "--out", tmp_path / "export")
    error = read_json(tmp_path / "out/metrics.json")["majority_baseline"]["validation"]["mae"]
    assert error > 1000 and "mae and rmse in the target's units" in shown
    assert f" {error:,.0f} " in shown and f"| {error:,.0f} |" in (tmp_path / "export/README.md").read_text()
