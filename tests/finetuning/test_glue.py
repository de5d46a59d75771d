import csv
import sys

import numpy as np
import pytest

from set_lm.errors import UserError
from set_lm.finetuning.config import GlueConfig
from set_lm.finetuning.glue_metric import Glue
from set_lm.finetuning.text_data import read_glue_data
from tests import made_up
from tests.fake_hub import IMPATIENT_SET_LM, fake_hub, parquet
from tests.helpers import ROOT, contents, json_lines, launcher, read_json, run, write_csv
from tests.tasks.test_metrics import ORACLES
from tests.training.test_distributed import ON_CPUS

ROWS = [(text, int(label == "praise")) for text, label in made_up.reviews(333)]
SPLITS = {"train": ROWS[:300], "dev": ROWS[300:], "test": ROWS[:7]}
QUICK = ["--train.epochs", 1, "--train.precision", "fp32"]


def test_the_evaluate_module_gives_the_official_metrics():
    gold, predicted = [1, 0, 1, 1, 0], [1, 1, 1, 0, 0]
    for task, names in {"MRPC": ("accuracy", "f1"), "sts-b": ("pearson", "spearmanr")}.items():
        expected = {name: ORACLES[name](gold, predicted) for name in names}
        assert Glue(task).compute(predictions=predicted, references=gold) == pytest.approx(expected)
    assert Glue("cola").compute(predictions=[1] * 5, references=gold) == {"matthews_correlation": 0, "accuracy": 0.6}


@pytest.fixture
def glue(tmp_path):
    """Made-up tasks with the quirks of GLUE's files."""
    nli = ("contradiction", "entailment")
    layouts = {
        "CoLA": ("", lambda text, label: f"src\t{label}\t*\t{text}", "sentence"),
        "SST-2": ("sentence\tlabel\n", lambda text, label: f"{text} \t{label}", "sentence"),
        "MRPC": (
            "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n",
            lambda t, n: f'{n}\t1\t2\t"{t}\t{t}"',
            "#1 String\t#2 String",
        ),
        "QQP": (
            "id\tquestion1\tquestion2\tis_duplicate\n7\tcut short\n",
            lambda t, n: f"1\t{t}\t{t}\t{n}",
            "question1\tquestion2",
        ),
        "STS-B": ("sentence1\tsentence2\tscore\n", lambda t, n: f"{t}\t{t}\t{4.5 * n}", "sentence1\tsentence2"),
        "MNLI": ("sentence1\tsentence2\tgold_label\n", lambda t, n: f"{t}\t{t}\t{nli[n]}", "sentence1\tsentence2"),
    }
    for task, (header, line, columns) in layouts.items():
        (tmp_path / "glue" / task).mkdir(parents=True)
        for split, rows in SPLITS.items():
            text = header + "".join(line(*row) + "\n" for row in rows)
            if split == "test":
                text = f"index\t{columns}\n" + "".join(f"{i}\t{t}\t{t}\n" for i, (t, _) in enumerate(rows))
            for suffix in ("_matched", "_mismatched") if task == "MNLI" and split != "train" else ("",):
                (tmp_path / "glue" / task / f"{split}{suffix}.tsv").write_text(text)
    return tmp_path / "glue"


def read_glue(name, folder):
    return read_glue_data(GlueConfig(model="", out="", tasks=[name], data=str(folder)))


def test_glues_files_are_read_despite_their_quirks(glue):
    cola, mrpc, qqp = (read_glue(task, glue) for task in ("cola", "mrpc", "qqp"))
    assert cola.splits["train"].texts == [(text,) for text, _ in SPLITS["train"]]
    assert cola.splits["validation"].labels.tolist() == [label for _, label in SPLITS["dev"]]
    assert cola.splits["test"].labels is None
    assert mrpc.splits["train"].texts[0] == (f'"{ROWS[0][0]}', f'{ROWS[0][0]}"')
    assert (
        len(qqp.splits["train"].texts) == 300
        and "skipped 1 rows with missing fields, the first on line 2" in qqp.notes[0]
    )
    assert read_glue("cola", glue / "CoLA").fingerprint == cola.fingerprint
    with pytest.raises(UserError, match="no folder SST-2"):
        read_glue("sst2", glue / "CoLA")


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, "none"])
def test_quotes_that_a_spreadsheet_added_are_removed_and_others_kept(tmp_path, quoting):
    texts = [('" No , " he said .', '" Never . "'), ("A dog.", 'A 5" nail.')]
    rows = [("sentence1", "sentence2", "label"), *((*pair, "entailment") for pair in texts)]
    options = {"quoting": csv.QUOTE_NONE, "quotechar": None} if quoting == "none" else {"quoting": quoting}
    for split in ("train", "dev"):
        write_csv(tmp_path / f"{split}.tsv", rows, delimiter="\t", **options)
    assert read_glue("rte", tmp_path).splits["train"].texts == texts


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("sst2", [("My reviews",), ("sentence", "label"), ("a dog\nbarked", 1), ("", 0), ("a cat", 0)]),
        ("cola", [("My sentences",), ("src", 1, "", "a dog\nbarked"), ("src", 0, "", " "), ("src", 0, "", "a cat")]),
    ],
)
def test_titles_empty_texts_and_line_breaks_give_no_examples_of_their_own(tmp_path, task, rows):
    for split in ("train", "dev"):
        write_csv(tmp_path / f"{split}.tsv", rows, delimiter="\t")
    data = read_glue(task, tmp_path)
    assert data.splits["train"].texts == [("a dog barked",), ("a cat",)] and "missing fields" in str(data.notes)


def test_a_missing_column_advises_no_option(tmp_path):
    write_csv(tmp_path / "train.tsv", [("text", "label"), ("A dog.", 1)], delimiter="\t")
    with pytest.raises(UserError, match=r"no column called 'sentence'.*Rename the column"):
        read_glue("sst2", tmp_path)


def test_a_file_saved_with_commas_is_refused(tmp_path):
    write_csv(tmp_path / "train.tsv", [("src", 1, "", "A dog.")])
    with pytest.raises(UserError, match="line 1, holds no tab"):
        read_glue("cola", tmp_path)


def test_a_glue_task_is_scored_by_its_evaluate_module(glue, monkeypatch):
    data = read_glue("mrpc", glue)
    monkeypatch.setattr(Glue, "_compute", lambda self, predictions, references: {"accuracy": len(references)})
    answers = data.task.majority(data.splits["train"], data.splits["validation"])
    assert data.task.score("validation", answers).metrics == {"accuracy": len(SPLITS["dev"])}


def test_several_tasks_give_a_table_and_the_servers_files(cli, glue, pretrained, tmp_path):
    out = tmp_path / "out"
    shown = cli(
        "finetune", "glue", "CoLA", "sts-b", "mnli", "--model", pretrained, "--data", glue, "--out", out, *QUICK
    )
    assert all(
        word in shown for word in ("matthews_correlation", "spearmanr", "validation_mismatched", "majority baseline")
    )
    assert read_json(out / "metrics.json").keys() == {"cola", "stsb", "mnli"}
    files = {
        path.stem: [line.split("\t") for line in path.read_text().splitlines()] for path in out.glob("submission/*")
    }
    assert files.keys() == {"CoLA", "STS-B", "MNLI-m", "MNLI-mm"}
    assert all(
        rows[0] == ["index", "prediction"] and [row[0] for row in rows[1:]] == list("0123456")
        for rows in files.values()
    )
    cola, mnli = (json_lines((out / task / "predictions-test.jsonl").read_text()) for task in ("cola", "mnli"))
    assert [row[1] for row in files["CoLA"][1:]] == [{"unacceptable": "0", "acceptable": "1"}[x["label"]] for x in cola]
    assert [row[1] for row in files["MNLI-m"][1:]] == [one["label"] for one in mnli]


def test_a_regression_is_learned_and_its_submission_stays_in_range(cli, glue, bert, tmp_path):
    out = tmp_path / "out"
    command = ["finetune", "glue", "stsb", "--model", bert, "--data", glue, "--out", out, *QUICK]
    command += ["--train.epochs", 10, "--train.lr", 3e-3]

    def submitted():
        return [float(line.split("\t")[1]) for line in (out / "submission/STS-B.tsv").read_text().splitlines()[1:]]

    cli(*command)
    assert read_json(out / "metrics.json")["validation"]["pearson"] > 0.95
    assert submitted() == pytest.approx([4.5 * label for _, label in SPLITS["test"]], abs=0.5)
    (out / "predictions-test.jsonl").write_text('{"score": -0.4}\n{"score": 2.3456}\n{"score": 5.2}\n')
    cli(*command)
    assert submitted() == [0, 2.346, 5]


def test_a_sweep_picks_the_best_rate_and_does_only_what_is_missing(cli, glue, bert, tmp_path):
    out = tmp_path / "out"
    command = ["finetune", "glue", "sst2", "--model", bert, "--data", glue, "--out", out, *QUICK, "--train.epochs", 8]
    assert "predicts one class" in cli(*command, "--train.lr", 0)
    first = (out / "runs/lr-0-seed-0/metrics.json").stat().st_mtime_ns
    shown = cli(*command, "--train.lr", "0,3e-3", "--seeds", 2)
    assert (out / "runs/lr-0-seed-0/metrics.json").stat().st_mtime_ns == first
    metrics = read_json(out / "metrics.json")
    scores = [run["validation"]["accuracy"] for run in metrics["runs"] if run["lr"] == 3e-3]
    assert metrics["lr"] == 3e-3 and len(metrics["runs"]) == 4 and "±" in shown and "predicts one class" not in shown
    assert metrics["validation"]["accuracy"] == pytest.approx(np.mean(scores)) and min(scores) > 0.9
    commonest = round(np.mean([label for _, label in SPLITS["train"]]))
    assert metrics["majority_baseline"]["validation"]["accuracy"] == np.mean(
        [label == commonest for _, label in SPLITS["dev"]]
    )
    assert "train.lr was" in cli(*command, "--train.lr", 1e-5, fails=True)
    assert "train.epochs was" in cli(*command, "--train.lr", "0,3e-3", "--seeds", 2, "--train.epochs", 2, fails=True)


def test_two_processes_score_each_example_once_and_agree_with_one(cli, glue, pretrained, tmp_path):
    # 300 examples in batches of 13 end with a batch of one, so one process has nothing of it.
    arguments = [
        "sst2",
        "--model",
        pretrained,
        "--data",
        glue,
        *QUICK,
        "--dropout",
        0,
        "--train.batch_size",
        13,
        "--seeds",
        2,
    ]
    cli("finetune", "glue", *arguments, "--out", tmp_path / "one")
    assert "on 2 cpu processes" in run(
        *launcher(2), ROOT / "finetune/glue.py", *arguments, "--out", tmp_path / "two", env=ON_CPUS
    )
    one, two = (
        json_lines((tmp_path / name / "runs/lr-0.004-seed-1/predictions-validation.jsonl").read_text())
        for name in ("one", "two")
    )
    assert [row["text"] for row in two] == [text for text, _ in SPLITS["dev"]]
    assert [row["score"] for row in two] == pytest.approx([row["score"] for row in one], abs=1e-3)


def test_the_hubs_copy_gives_the_same_run_as_the_files(cli, glue, bert, tmp_path):
    files = {"README.md": b"---\nconfigs:\n- config_name: cola\n  data_files:\n"}
    for split, rows in zip(("train", "validation", "test"), SPLITS.values(), strict=True):
        files["README.md"] += f"  - split: {split}\n    path: cola/{split}-*\n".encode()
        columns = {
            "sentence": [text for text, _ in rows],
            "label": [-1 if split == "test" else label for _, label in rows],
        }
        files[f"cola/{split}-0.parquet"] = parquet(columns)
    files["README.md"] += b"---\n"
    command = ["finetune", "glue", "cola", "--model", bert, "--config", "paper", *QUICK]
    with fake_hub({"nyu-mll/glue": files}, tmp_path / "home") as hub:
        run(sys.executable, "-c", IMPATIENT_SET_LM, *command, "--out", tmp_path / "hub", env=hub.env)
    cli(*command, "--data", glue, "--out", tmp_path / "files")
    metrics = read_json(tmp_path / "hub/metrics.json")
    assert metrics == read_json(tmp_path / "files/metrics.json")
    assert [run["lr"] for run in metrics["runs"]] == [2e-5, 3e-5, 4e-5]
    assert read_json(tmp_path / "hub/final/config.json")["classifier_hidden_size"] == 768


def test_a_refused_job_changes_nothing_and_a_finished_one_can_grow(cli, glue, bert, pretrained, tmp_path):
    out = tmp_path / "out"
    options = ["--data", glue, "--out", out, *QUICK]
    cli("finetune", "glue", "sst2", "cola", "--model", bert, *options)
    before = contents(out)
    assert "model was" in cli("finetune", "glue", "stsb", "sst2", "cola", "--model", pretrained, *options, fails=True)
    assert "another kind of run" in cli("finetune", "glue", "sst2", "--model", bert, *options, fails=True)
    assert contents(out) == before
    cli("finetune", "glue", "--config", out / "config.yaml", "--seeds", 2)
    assert [len(task["runs"]) for task in read_json(out / "metrics.json").values()] == [2, 2]
    assert "seeds: 2" in (out / "config.yaml").read_text()
