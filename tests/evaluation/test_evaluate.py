import shutil

import pytest
import torch
import transformers

from set_lm.jobs import run
from tests import made_up
from tests.helpers import contents, json_lines, read_json, write_csv

HEADER, REVIEWS = ("remark", "label"), made_up.reviews(200)
BRACKETED = list(dict.fromkeys(made_up.bracketed_sentences(160)))
QUICK = {"epochs": 4, "lr": 3e-3}


@pytest.fixture(scope="module")
def project(bert, tmp_path_factory):
    """A folder in which a classifier and a labeller were trained, by relative paths."""
    folder = tmp_path_factory.mktemp("project")
    write_csv(folder / "train.csv", [HEADER, *REVIEWS[:150]])
    write_csv(folder / "new.csv", [HEADER, *REVIEWS[145:]])
    (folder / "roles").mkdir()
    (folder / "roles/train.txt").write_text("\n".join(BRACKETED[:120]))
    (folder / "roles/test.txt").write_text("\n".join(BRACKETED[120:]))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        files = {"data": "train.csv", "test": "new.csv", "text_column": "remark"}
        run("finetune classify", model=bert, **files, out="runs/classifier", train=QUICK)
        run("finetune bio", model=bert, data="roles", out="runs/labeller", train=QUICK)
    return folder


@pytest.mark.parametrize(
    ("kind", "model", "data"), [("classify", "classifier", "new.csv"), ("bio", "labeller", "roles")]
)
def test_the_runs_own_test_file_gives_the_runs_results(cli, project, tmp_path, kind, model, data):
    model, out = project / "runs" / model, tmp_path / "out"
    command = ["evaluate", kind, "--model", model, "--data", project / data]
    shown = cli(*command, "--out", out)
    ours, theirs = read_json(out / "metrics.json"), read_json(model / "metrics.json")
    assert ours["test"] == theirs["test"] and ours["details"]["test"] == theirs["details"]["test"]
    assert ours["intervals"]["test"] == theirs["intervals"]["test"]
    assert ours["baselines"] == {name: {"test": scores["test"]} for name, scores in theirs["baselines"].items()}
    for file in ("predictions-test.jsonl", "confusion-test.png"):
        assert (out / file).read_bytes() == (model / file).read_bytes()
    assert "majority baseline" in shown and "support" in shown and cli(*command, "--out", out) == shown
    assert sum(int(overlap.split()[0]) for overlap in ours["overlaps"]) == (5 if kind == "classify" else 0)


def test_other_results_are_never_overwritten(cli, project, tmp_path):
    model, before = project / "runs/classifier", contents(project)
    command = ["evaluate", "classify", "--model", model, "--data", project / "new.csv"]
    assert "another kind of run" in cli(*command, "--out", model, fails=True) and contents(project) == before
    cli(*command, "--out", tmp_path / "out")
    relabelled = write_csv(tmp_path / "a.csv", [HEADER, *((text, "blame") for text, _ in REVIEWS[145:])])
    assert "data was" in cli(*command, "--data", relabelled, "--out", tmp_path / "out", fails=True)


def test_without_the_training_data_the_scores_stay_and_the_baselines_go(cli, project, tmp_path):
    shutil.copytree(project, tmp_path / "moved")
    model, train = tmp_path / "moved/runs/classifier", tmp_path / "moved/train.csv"
    cli("export", model, "--format", "bert", "--out", tmp_path / "export")

    def reason(model):
        metrics = run("evaluate classify", model=model, data=project / "new.csv", text_column="remark")
        assert metrics["test"] == read_json(project / "runs/classifier/metrics.json")["test"]
        assert not metrics["baselines"] and not metrics["overlaps"]
        return metrics["notes"][0]

    assert "not in the folder of the run" in reason(tmp_path / "export")
    write_csv(train, [HEADER, *REVIEWS[:149]])
    assert "has changed" in reason(model)
    train.unlink()
    assert "can no longer be read" in reason(model)


def test_a_row_with_an_unknown_label_counts_as_wrong(project, tmp_path):
    model, rows = project / "runs/classifier", [(text, label.upper()) for text, label in REVIEWS[145:]]
    data = write_csv(tmp_path / "a.csv", [HEADER, *rows, *[("A box.", "Neutral")] * 5])
    metrics, before = run("evaluate classify", model=model, data=data), read_json(model / "metrics.json")
    assert metrics["unknown_labels"] == {"Neutral": 5} and "'Neutral' (5)" in metrics["warnings"][0]
    assert metrics["details"]["test"]["classes"]["Neutral"] == {"precision": 0, "recall": 0, "f1": 0, "support": 5}
    for now, earlier in ((metrics, before), (metrics["baselines"]["tfidf"], before["baselines"]["tfidf"])):
        assert now["test"]["accuracy"] == pytest.approx(earlier["test"]["accuracy"] * 55 / 60)


def test_a_span_with_an_unknown_role_counts_as_missed(project, tmp_path):
    text = "\n".join(BRACKETED[120:]).replace("[Actor", "[ACTOR").replace("[Location", "[Place")
    (tmp_path / "a.txt").write_text(text)
    metrics = run("evaluate bio", model=project / "runs/labeller", data=tmp_path / "a.txt")
    ours, before = (
        one["details"]["test"]["classes"] for one in (metrics, read_json(project / "runs/labeller/metrics.json"))
    )
    assert metrics["unknown_labels"] == {"Place": text.count("[Place")} == {"Place": ours["Place"]["support"]}
    assert ours["Actor"] == before["Actor"] and ours["Place"]["recall"] == ours["Location"]["support"] == 0


def test_a_model_or_labels_that_do_not_fit_are_refused(cli, project, bert, tmp_path):
    def error(kind, model, data, *options):
        return cli("evaluate", kind, "--model", project / "runs" / model, "--data", data, *options, fails=True)

    assert "Use `set-lm evaluate bio`" in error("classify", "labeller", project / "new.csv")
    assert "no head" in error("bio", bert, project / "roles")
    numbered = write_csv(tmp_path / "a.csv", [HEADER, ("A box.", 0), ("A dog.", 1)])
    assert "The data has '0', '1', and the model has 'blame', 'praise'" in error("classify", "classifier", numbered)
    assert "has no validation set" in error("bio", "labeller", project / "roles", "--split", "validation")
    (tmp_path / "a.jsonl").write_text(
        '{"tokens": ["He", "ran"], "frames": [{"predicate": 1, "tags": ["B-Actor", "O"]}]}'
    )
    assert "marks the predicate" in error("bio", "labeller", tmp_path / "a.jsonl")


def stock_model(head, bert, folder, bias, **settings):
    """A model from elsewhere, whose logits are always `bias`."""
    model = head.from_pretrained(bert, **settings)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor(bias)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("settings", "bias", "labels", "expected"),
    [
        ({"num_labels": 2}, [0.0, 1.0], [1, 1, 1, 0], {"accuracy": 0.75}),
        ({"num_labels": 1}, [2.0], [1.5, 2.5, 2, 5], {"mae": 1}),
        (
            {"id2label": {0: "a", 1: "b"}, "problem_type": "multi_label_classification"},
            [1.0, -1.0],
            ["a", "a, b", "a, new", "b"],
            {"micro_f1": 0.6, "exact_match": 0.25},
        ),
    ],
)
def test_a_stock_classifier_of_each_kind_is_scored(cli, bert, tmp_path, settings, bias, labels, expected):
    model = stock_model(transformers.BertForSequenceClassification, bert, tmp_path / "model", bias, **settings)
    data = write_csv(tmp_path / "a.csv", [("text", "label"), *zip(made_up.sentences(4), labels, strict=True)])
    assert "no baselines" in cli("evaluate", "classify", "--model", model, "--data", data, "--out", tmp_path / "out")
    assert read_json(tmp_path / "out/metrics.json")["test"].items() >= expected.items()


def test_a_stock_labeller_with_other_tags_than_iob2_is_scored(bert, tmp_path):
    labels = {0: "O", 1: "S-name"}
    model = stock_model(transformers.BertForTokenClassification, bert, tmp_path / "model", [0.0, 1.0], id2label=labels)
    (tmp_path / "a.txt").write_text("The O\ndog B-NAME\n\nA O\nking B-NAME\n")
    metrics = run("evaluate bio", model=model, data=tmp_path / "a.txt", out=tmp_path / "out")
    assert (metrics["test"]["precision"], metrics["test"]["recall"]) == (0.5, 1)
    assert json_lines((tmp_path / "out/predictions-test.jsonl").read_text())[0]["tags"] == ["B-name", "B-name"]


def test_a_folder_needs_no_training_set(project, tmp_path):
    shutil.copy(project / "roles/test.txt", tmp_path)
    metrics = run("evaluate bio", model=project / "runs/labeller", data=tmp_path)
    assert metrics["intervals"]["test"].keys() == metrics["test"].keys() and metrics["examples"] == len(BRACKETED) - 120
