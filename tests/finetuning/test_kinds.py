"""Multi-label data and regression: how they are recognised, read, split and scored."""

import json
import random

import datasets
import numpy as np
import pytest

from set_lm.data.read_options import ReadOptions
from set_lm.data.splits import TextSplit, stratified_folds
from set_lm.errors import UserError
from set_lm.finetuning.config import ClassifyConfig
from set_lm.finetuning.text_data import read_class_data, read_labelled_split
from set_lm.tasks.classification import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from tests.helpers import read_json, write_csv

NAMES = ["late", "rude staff", "wrong item"]
TEXTS = [f"Order {number}." for number in range(60)]
_generator = random.Random(0)
SETS = [_generator.sample(NAMES, _generator.choice([0, 1, 1, 2, 3])) for _ in TEXTS]
PRICES = [1000 * _generator.randrange(300, 9000) + 0.5 for _ in TEXTS]


def read_file(path, **options):
    return read_class_data(ClassifyConfig(model="", tagger="nltk", out="", data=str(path), **options))


def table(tmp_path, cells, name="a.csv"):
    return write_csv(tmp_path / name, [("text", "label"), *zip(TEXTS, cells, strict=False)])


def read(tmp_path, cells, **options):
    return read_file(table(tmp_path, cells), **options)


def gold(data):
    """Each row's right answer, in the order of the file."""
    split = data.splits["train"].followed_by(data.splits["validation"])
    by_text = {answer["text"]: answer["gold"] for answer in data.task.majority(split, split)}
    return [by_text[text] for text in TEXTS if text in by_text]


def marks(labels, yes=1, no=0):
    return [yes if name in labels else no for name in NAMES]


@pytest.mark.parametrize(
    "spell",
    [
        *(separator.join for separator in (",", ", ", ";", " ; ", "|", "#")),
        str,
        json.dumps,
        lambda labels: f"[{', '.join(labels)}]",
        lambda labels: "".join(f"{label};" for label in labels),
        lambda labels: (", " if "late" in labels else "; ").join(labels),
    ],
)
def test_a_cell_may_list_its_labels_in_many_ways(tmp_path, spell):
    data = read(tmp_path, map(spell, SETS))
    assert (data.task.problem_type, data.metric) == (MULTI_LABEL, "macro_f1")
    assert gold(data) == list(map(sorted, SETS)) and data.splits["train"].labels.dtype == np.float32
    assert f"read {SETS.count([])} rows without a label as examples to which no label applies" in data.notes[0]


def test_lists_in_json_and_numbered_lists_in_a_schema(tmp_path):
    records = [{"text": text, "labels": labels} for text, labels in zip(TEXTS, SETS, strict=True)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    features = datasets.Features(text=datasets.Value("string"), labels=datasets.List(datasets.ClassLabel(names=NAMES)))
    datasets.Dataset.from_list(records, features).to_parquet(tmp_path / "a.parquet")
    for name in ("a.jsonl", "a.parquet"):
        assert gold(read_file(tmp_path / name)) == list(map(sorted, SETS))
    with pytest.raises(UserError, match=r"holds several labels, where one belongs.*--kind multi"):
        read_file(tmp_path / "a.jsonl", kind="single")


@pytest.mark.parametrize("spell", [str, lambda row: " ".join(map(str, row)), lambda row: str(np.array(row, float))])
def test_a_vector_of_zeros_and_ones_names_its_labels_by_position(tmp_path, spell):
    data = read(tmp_path, [spell(marks(labels)) for labels in SETS])
    assert gold(data) == [sorted(str(NAMES.index(label)) for label in labels) for labels in SETS]


def test_numbered_labels_keep_a_zero_after_a_comma(tmp_path):
    assert gold(read(tmp_path, ["3,0", "3", "0,1,3", "1"] * 5))[:3] == [["0", "3"], ["3"], ["0", "1", "3"]]


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (1.0, 0.0), ("TRUE", "FALSE"), ("x", ""), ("Yes", "no")])
def test_each_label_may_have_a_column(tmp_path, yes, no):
    rows = [(at, text, *marks(labels, yes, no), "") for at, (text, labels) in enumerate(zip(TEXTS, SETS, strict=True))]
    path = write_csv(tmp_path / "a.csv", [("id", "text", *NAMES, "notes"), *rows])
    assert gold(read_file(path)) == list(map(sorted, SETS))
    assert read_file(path, label_column="Late, wrong item").task.labels == ["late", "wrong item"]


def test_label_columns_with_a_slip_a_missing_column_or_one_mark_in_each_row(tmp_path):
    rows = [(text, *marks(labels)) for text, labels in zip(TEXTS, SETS, strict=True)]
    path = write_csv(tmp_path / "a.csv", [("text", *NAMES), *rows])
    with pytest.raises(UserError, match="row 62: the column 'rude staff' holds '11'"):
        read_file(write_csv(tmp_path / "slip.csv", [("text", *NAMES), *rows, ("Hm.", 0, 11, 0)]))
    dev = write_csv(tmp_path / "dev.csv", [("text", *NAMES[:2]), ("Hm.", 0, 1)])
    with pytest.raises(UserError, match="no column called 'wrong item'"):
        read_file(path, dev=str(dev))
    for most, problem_type in ((1, SINGLE_LABEL), (0, MULTI_LABEL)):
        kept = [row for row in rows if most <= sum(row[1:]) <= 1]
        data = read_file(write_csv(tmp_path / "one.csv", [("text", *NAMES), *kept]))
        assert data.task.problem_type == problem_type and len(gold(data)) == len(kept)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        "{:,.2f}".format,
        "${:,.2f}".format,
        "{:e}".format,
        lambda price: f"{price:.2f} €".replace(".", ","),
        lambda price: f"{price:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda price: f"{price:,.2f}".replace(",", "\u202f"),
    ],
)
def test_amounts_as_spreadsheets_write_them(tmp_path, spell):
    data = read(tmp_path, [*map(spell, PRICES[:-2]), "NaN", ""])
    assert (data.task.problem_type, data.metric) == (REGRESSION, "pearson")
    assert gold(data) == pytest.approx(PRICES[:-2]) and "skipped 2 rows" in data.notes[0]


def test_an_amount_in_brackets_is_negative(tmp_path):
    assert gold(read(tmp_path, ["(12.50)", "(1,250)", "(3)", *PRICES[:20]]))[:3] == [-12.5, -1250, -3]


def test_whole_numbers_are_classes_unless_there_are_too_many(tmp_path):
    stars = [1, 2, 3, 4, 5] * 12
    assert read(tmp_path, stars).task.labels == list("12345")
    assert gold(read(tmp_path, stars, kind="regression")) == stars
    assert gold(read(tmp_path, map(int, PRICES))) == list(map(int, PRICES))
    assert "pass --kind regression" in read(tmp_path, [*range(20, 80, 3)] * 3).notes[0]


@pytest.mark.parametrize(
    ("cells", "message", "kind", "first"),
    [
        (["1.1", "1.2", "2.1"] * 20, "row 2: '1.1' .*--kind regression.*--kind single", "single", "1.1"),
        (["3.5", "4", "5"] * 20, "row 2: '3.5' .*--kind regression", "regression", 3.5),
        ([f"{n % 7},{n % 5 + 1}" for n in range(1, 60)], "--kind multi if the comma", "multi", ["1", "2"]),
        (["a;b", *["a", "b"] * 20], "row 2: 'a;b' holds several labels.*--kind multi", "multi", ["a", "b"]),
        *(
            ([f"music{mark}video", "music", "video"] * 20, "--kind multi", "multi", ["music", "video"])
            for mark in (" ", "+", "/", " & ", " and ")
        ),
        (["home;garden", "home;kitchen"] * 20, "--kind single", "single", "home;garden"),
    ],
)
def test_kind_settles_what_is_in_doubt(tmp_path, cells, message, kind, first):
    with pytest.raises(UserError, match=message):
        read(tmp_path, cells)
    assert gold(read(tmp_path, cells, kind=kind))[0] == first


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        ([*PRICES[:20], "ask"], "auto", "row 22: 'ask' is not a number"),
        ([*PRICES[:20], sum(PRICES[:20])], "auto", "row 22, holds the sum"),
        (["1", "high"], "regression", "row 3: the label 'high' is not a number"),
        (["1.5", "2.5", "3,5"], "regression", "row 4: the label '3,5' has another decimal mark"),
        (["950", "1,250"], "regression", "row 3: .* decimals or thousands"),
        (["12%", "0.12"], "regression", "row 3: .* another unit than '12%'"),
        (["1", "1e999"], "regression", "is not a number"),
        (["2.5", "2.50"], "regression", "Every label"),
        (["[0.2, 0.7]", "[0.9, 0.4]"], "auto", "row 2: .* gives a value for each label"),
        (["{'a': 1, 'b': 0}", "a"], "multi", "row 2: .* gives a value for each label"),
        (["", ""], "multi", "no row with both"),
    ],
)
def test_labels_that_do_not_fit_their_kind_are_refused(tmp_path, cells, kind, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, cells, kind=kind)


def test_a_further_file_is_read_with_the_kind_and_labels_of_training(tmp_path):
    task = read(tmp_path, ["arts, crafts;C#", "C#", "arts, crafts", "toys;C#"] * 9).task
    assert task.labels == ["arts, crafts", "C#", "toys"]
    split, _ = read_labelled_split(table(tmp_path, ["Arts, crafts", "", "toys"]), task, ReadOptions())
    assert split.labels.tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 1]]
    with pytest.raises(UserError, match="row 3: the label 'games' does not occur in the model's training data"):
        read_labelled_split(table(tmp_path, ["toys", "toys;games"]), task, ReadOptions())
    path = write_csv(tmp_path / "b.csv", [("text", "title", "label"), ("No.", "Yes.", 3)])
    split, _ = read_labelled_split(path, read(tmp_path, PRICES).task, ReadOptions(), trained_on=["title"])
    assert (split.texts, split.labels.tolist()) == ([("Yes.",)], [3.0])


def test_a_rare_label_and_each_range_of_values_reach_both_splits(tmp_path):
    for split in read(tmp_path, ["common;rare"] * 3 + ["common"] * 57, kind="multi").splits.values():
        assert split.labels.any(0).all()
    held_out = read(tmp_path, [number + 0.5 for number in range(60)]).splits["validation"].labels
    assert np.histogram(held_out, [0, 20, 40, 60])[0].tolist() == [3, 3, 3]


@pytest.mark.parametrize("as_labels", [np.array, lambda classes: np.eye(3)[classes], lambda classes: classes * 1.5])
def test_folds_are_even_stratified_and_keep_copies_together(as_labels):
    classes = np.repeat([0, 1, 2], [70, 20, 10])
    folds = stratified_folds(TextSplit([("",)] * 100, as_labels(classes), np.arange(100) // 2 + 7), 5)
    assert (folds[::2] == folds[1::2]).all()
    assert all(np.bincount(classes[folds == fold]).tolist() == [14, 4, 2] for fold in range(5))


@pytest.mark.parametrize(("cells", "metric"), [(list(map("|".join, SETS)), "macro_f1"), (PRICES, "pearson")])
def test_each_kind_trains_and_compares(cli, bert, tmp_path, cells, metric):
    options = ["--data", table(tmp_path, cells), "--out", tmp_path / "out", "--seeds", 1, "--train.epochs", 1]
    cli("compare", "classify", "--model", bert, "--variants", "pos-add-input", *options)
    comparison = read_json(tmp_path / "out/metrics.json")
    low, high = comparison["variants"]["pos-add-input"]["interval"]
    assert comparison["metric"] == metric and -2 <= low <= high <= 2
