"""Tables without a header, folders, fastText's files and annotation tools' exports all read as ordinary tables."""

import json

import datasets
import pytest

from set_lm.data import json_tables
from set_lm.data.columns import Column
from set_lm.data.read_options import ReadOptions
from set_lm.data.reading import Reading
from set_lm.data.split_sources import split_tables
from set_lm.data.tables import is_table, read_table
from set_lm.errors import UserError
from tests.data.test_tables import delimited, workbook

ROWS = [["It works, mostly", "good"], ["It broke at once", "bad"], ["Loud, but fine", "good"], ["Never, ever", "bad"]]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder / next(iter(files)).split("/")[0]


def read(table, text=None, label=None, labelled=True, reading=None):
    columns = [Column.named("--text_column", text, ("text", "question"))]
    columns += [Column.named("--label_column", label, ("label",))] * labelled
    return [list(cells) for _, cells in read_table(table, columns, reading=reading)]


NUMBERED = [[number, *row] for number, row in enumerate(ROWS, start=2)]
BY_NUMBER = {
    "commas.csv": delimited(NUMBERED),
    "semicolons.csv": "\ufeff" + delimited([[], *NUMBERED[:2], ["", "", ""], *NUMBERED[2:]], delimiter=";"),
    "tabs.txt": delimited(NUMBERED, delimiter="\t"),
    "a.xlsx": workbook(NUMBERED),
    "arrays.json": json.dumps(NUMBERED),
    "with-header.csv": delimited([["Reviews"], ["id", "Text", "stars"], *NUMBERED]),
    "named-by-numbers.csv": delimited([["", 0, 1, 2, 3], *([row[0], "x", "y", *row[1:]] for row in NUMBERED)]),
    "objects.json": json.dumps([dict(zip("abc", row, strict=True)) for row in NUMBERED]),
}


@pytest.mark.parametrize("name", BY_NUMBER)
def test_columns_by_number_lose_no_row_and_gain_none(tmp_path, name):
    path = write(tmp_path, {name: BY_NUMBER[name]})
    assert read(path, "2", "3") == ROWS
    assert read(path, "2", labelled=False) == [row[:1] for row in ROWS]


def test_a_separator_is_told_from_punctuation_without_a_header(tmp_path):
    rows = [["Fine, thanks", "a"], ["No, never", "b"]]
    assert read(write(tmp_path, {"a.csv": delimited(rows, delimiter=";")}), "1", "2") == rows


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([["headline", "topic"], *ROWS], {"text": "1", "label": "2"}, "row 1, may be a header or an example"),
        (ROWS, {"text": "1", "label": "3"}, "no column 3.*from 1 to 2"),
        (ROWS, {"text": "0", "label": "1"}, "no column 0"),
        (ROWS, {"text": "1"}, "no column called 'label'"),
        ([*ROWS, ["One", "two", "bad"]], {"text": "1", "label": "2"}, "line 5, has 3 cells and most rows have 2"),
        ([["Is it any good", "question"], *ROWS, ["Why", "question"]], {"labelled": False}, "seems to have no header"),
    ],
)
def test_a_doubtful_first_row_or_number_is_refused(tmp_path, rows, options, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, {"a.csv": delimited(rows)}), **options)


@pytest.mark.parametrize(
    "line", ["__label__{1} {0}\n", "{0} __label__{1}\r\n\r\n", "__LABEL__{1}\t{0}\n", "__label__{1} , {0}\n"]
)
@pytest.mark.parametrize("name", ["a.train", "a.csv"])
def test_fasttext_labels_stand_anywhere(tmp_path, line, name):
    path = write(tmp_path, {name: "".join(line.format(*row) for row in ROWS) + "__label__a __label__b Both\nNone"})
    assert is_table(path, "utf-8")
    assert read(path) == [*ROWS, ["Both", ["a", "b"]], ["None", ""]]


def test_a_table_of_fasttext_labels_is_still_a_table(tmp_path):
    rows = [[text, f"__label__{label}", "x"] for text, label in ROWS]
    path = write(tmp_path, {"a.tsv": delimited([["text", "label", "id"], *rows], delimiter="\t")})
    assert read(path) == [row[:2] for row in rows]
    with pytest.raises(UserError, match="no header"):
        read(write(tmp_path, {"b.csv": "".join(f"__label__{label},It is {label}\n" for _, label in ROWS)}))


def class_folders(prefix):
    return {f"{prefix}/{label}/{number}.txt": f"\ufeff{text}\r\n" for number, (text, label) in enumerate(ROWS)}


def test_a_folder_for_each_class(tmp_path):
    others = {"a/urls.txt": "x", "a/unsup/1.txt": "x", "a/good/.DS_Store": b"\0", "a/bad/README.md": "x"}
    folder, reading = write(tmp_path, class_folders("a") | others | {"a/license/old/7": "Renew it"}), Reading("a")
    assert sorted(read(folder, reading=reading)) == sorted([*ROWS, ["Renew it", "license"]])
    assert reading.notes == ["a: did not read urls.txt, unsup, which belong to no class."]
    assert read(folder / "good", labelled=False) == [ROWS[0][:1], ROWS[2][:1]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/good.txt": "x", "a/bad.txt": "y"}, "Make a folder for each class"),
        ({"a/good/1.txt": "x", "a/bad/1.docx": "y"}, r"1\.docx is in a format that cannot be read"),
        ({"a/good/1.txt": "x", "a/bad/1.csv": "y"}, r"1\.csv is a table"),
        ({"a/good/1.txt": "Café".encode("cp1252")}, r"1\.txt, line 1, is not utf-8"),
    ],
)
def test_a_folder_that_is_not_one_of_classes_names_the_cause(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, files))


def read_splits(path):
    return {split: sorted(read(table)) for split, table in split_tables(str(path), ReadOptions(), []).items()}


def test_splits_are_found_by_their_names(tmp_path):
    table, rows = delimited([["text", "label"], *ROWS]), sorted(ROWS)
    assert read_splits(write(tmp_path, class_folders("a/Train") | class_folders("a/test"))) == dict.fromkeys(
        ["train", "test"], rows
    )
    folder = write(tmp_path, dict.fromkeys(["b/train-1.csv", "b/train-2.csv", "b/dev.csv", "b/other.csv"], table))
    assert read_splits(folder) == {"train": sorted(2 * ROWS), "validation": rows}
    classes = write(tmp_path, {"c/training/1.txt": "Run", "c/contest/1.txt": "Win"})
    assert read_splits(classes) == {"train": [["Run", "training"], ["Win", "contest"]]}


def test_data_to_score_on_needs_no_training_set(tmp_path):
    folder = write(tmp_path, {"a/dev.csv": "", "a/test.csv": ""})
    assert list(split_tables(str(folder), ReadOptions(), [], needs_train=False)) == ["validation", "test"]
    with pytest.raises(UserError, match="nothing with `train` in its name"):
        split_tables(str(folder), ReadOptions(), [])


def test_a_saved_dataset_keeps_its_order_and_the_names_of_its_classes(tmp_path):
    dataset = datasets.Dataset.from_list([{"text": text, "label": label} for text, label in ROWS])
    dataset = dataset.class_encode_column("label")
    dataset.save_to_disk(tmp_path / "one", num_shards=2)
    datasets.DatasetDict(train=dataset, validation=dataset.select([0])).save_to_disk(tmp_path / "both")
    assert read(tmp_path / "one") == ROWS
    assert read_splits(tmp_path / "both") == {"train": sorted(ROWS), "validation": ROWS[:1]}
    with pytest.raises(UserError, match="several splits"):
        read(tmp_path / "both")


def annotation(*choices, **fields):
    return {"result": [{"from_name": "mood", "type": "choices", "value": {"choices": list(choices)}}], **fields}


def task(text, *annotations):
    return {
        "id": 7,
        "data": {"text": text, "label": "old"},
        "annotations": annotations,
        "predictions": [annotation("x")],
    }


LISTED = [[text, [label]] for text, label in [*ROWS, ["Both", "bad"]]]
LISTED[-1][1].append("good")
EXPORTS = {
    "Label Studio": lambda text, labels: task(text, annotation("x", was_cancelled=True), annotation(*labels)),
    "its ground truth": lambda text, labels: task(text, annotation("x"), annotation(*labels, ground_truth=True)),
    "its JSON-MIN": lambda text, labels: {"text": text, "label": {"choices": labels}, "annotation_id": 1},
    "Prodigy": lambda text, labels: {"text": text, "label": "Mood?", "options": [], "accept": labels},
    "spaCy": lambda text, labels: {"text": text, "cats": {name: float(name in labels) for name in ("bad", "good")}},
    "spaCy's pairs": lambda text, labels: [text, {"cats": dict.fromkeys(labels, True)}],
    "doccano 1.4": lambda text, labels: {"id": 1, "data": text, "label": labels},
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_exports_of_classes(tmp_path, tool):
    records = [EXPORTS[tool](*row) for row in LISTED]
    assert read(write(tmp_path, {"a.json": json.dumps(records)})) == LISTED
    assert read(write(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, records))})) == LISTED


def test_label_studios_open_tasks_are_predicted_but_not_trained_on(tmp_path):
    path, reading = (
        write(tmp_path, {"a.json": json.dumps([task("New"), task("Old", annotation("good"))])}),
        Reading("a"),
    )
    assert read(path, reading=reading) == read(path, label="mood") == [["Old", ["good"]]]
    assert reading.notes == ["a: skipped 1 tasks that nobody has annotated (1)."]
    assert read(path, labelled=False) == [["New"], ["Old"]]
    with pytest.raises(UserError, match="record 1, has 2 annotations that differ"):
        read(write(tmp_path, {"b.json": json.dumps([task("Old", annotation("good"), annotation("bad"))])}))


def test_conllu_has_a_row_for_each_sentence(tmp_path):
    words = "".join(
        f"{n}\t{word}" + 7 * "\t_" + "\t_\n" for n, word in [("1-2", "Isn't"), (1, "Is"), (2, "n't"), (3, "it")]
    )
    path = write(tmp_path, {"a.conllu": f"# label = a\n# text = As given\n{words}\n# label = b\n{words}"})
    assert read(path) == [["As given", "a"], ["Isn't it", "b"]]


def test_a_json_document_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_tables, "MAX_DOCUMENT_CHARS", 20)
    with pytest.raises(UserError, match=r"limit of 20 characters\. Save it as JSON Lines"):
        read(write(tmp_path, {"a.json": json.dumps(ROWS)}))
