"""`finetune classify` takes folders, splits and Hub datasets, and `prepare` takes the same tables."""

import json
import sys

import datasets
import pytest

from set_lm.corpus.documents import read_file
from set_lm.errors import UserError
from set_lm.finetuning.config import ClassifyConfig
from set_lm.finetuning.text_data import read_class_data
from tests.data.test_table_sources import write
from tests.data.test_tables import delimited
from tests.fake_hub import IMPATIENT_SET_LM, fake_hub
from tests.helpers import read_json, run

ROWS = [(f"Order {number} came.", ("late", "fine")[number % 2]) for number in range(10, 50)]
TABLE = delimited([("text", "label"), *ROWS])
FASTTEXT = "".join(f"__label__{label} {text}\n" for text, label in ROWS)
ARRAY = json.dumps([{"text": text, "label": label} for text, label in ROWS])


def read(path, **options):
    return read_class_data(ClassifyConfig(model="", tagger="nltk", out="", data=str(path), **options))


def examples(data):
    return sorted(
        (text, data.task.labels[label])
        for split in data.splits.values()
        for (text,), label in zip(split.texts, split.labels, strict=True)
    )


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({f"a/{label}/{text}txt": text for text, label in ROWS}, {}),
        ({"a.txt": FASTTEXT}, {}),
        ({"a.json": ARRAY}, {}),
        ({"a.csv": delimited(ROWS)}, {"text_column": "1", "label_column": "2"}),
    ],
)
def test_each_source_gives_every_example(tmp_path, files, options):
    assert examples(read(write(tmp_path, files), **options)) == ROWS


def test_a_folders_splits_are_kept_unless_an_option_replaces_them(tmp_path):
    unlabelled = delimited([("id", "text"), (1, "New")])
    folder = write(tmp_path, {"a/train.csv": TABLE, "a/dev.txt": "__label__late Slow", "a/test.csv": unlabelled})
    data = read(folder)
    assert {name: len(split.texts) for name, split in data.splits.items()} == {"train": 40, "validation": 1}
    assert "The test set, test.csv, has no labels, so it was left out." in data.notes
    assert len(read(folder, dev=str(folder / "train.csv")).splits["validation"].texts) == 40
    with pytest.raises(UserError, match="no column called 'label'"):
        read(folder, test=str(folder / "test.csv"))
    with pytest.raises(UserError, match="--dev_share is for cutting"):
        read(folder, dev_share=0.3)
    with pytest.raises(UserError, match="--hub_config is for a Hub dataset"):
        read(folder, hub_config="en")


def test_a_table_without_a_header_is_trained_on_and_predicted(cli, bert, tmp_path):
    path, out = write(tmp_path, {"a.txt": delimited([row[::-1] for row in ROWS], delimiter="\t")}), tmp_path / "run"
    options = ["--text_column", 2, "--label_column", 1, "--train.epochs", 1]
    cli("finetune", "classify", "--model", bert, "--data", path, "--out", out, *options)
    cli("predict", out, path, "--text_column", 2, "--out", tmp_path / "answers.jsonl")
    answers = map(json.loads, (tmp_path / "answers.jsonl").read_text().splitlines())
    assert [answer["text"] for answer in answers] == [text for text, _ in ROWS]


def test_a_hub_dataset_whose_test_labels_are_hidden(bert, tmp_path):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["late", "fine"]))
    files = {}
    for split, labels in {"train": [0, 1] * 20, "validation": [0, 1], "test": [-1, -1]}.items():
        columns = {"text": [text for text, _ in ROWS[: len(labels)]], "label": labels}
        datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / split)
        files[f"data/{split}-00000-of-00001.parquet"] = (tmp_path / split).read_bytes()
    with fake_hub({"some/orders": files}, tmp_path / "home") as hub:
        options = ["--model", bert, "--data", "hf:some/orders", "--out", tmp_path / "out", "--train.epochs", 1]
        run(sys.executable, "-c", IMPATIENT_SET_LM, "finetune", "classify", *options, env=hub.env)
    details = read_json(tmp_path / "out/metrics.json")["details"]
    assert list(details) == ["validation"] and list(details["validation"]["classes"]) == ["late", "fine"]


@pytest.mark.parametrize("files", [{"a.txt": FASTTEXT}, {"a.json": ARRAY}])
def test_prepare_reads_only_the_texts(tmp_path, files):
    passages = read_file(write(tmp_path, files), "utf-8", None, None)
    assert [passage.text for passage in passages] == [text for text, _ in ROWS]
