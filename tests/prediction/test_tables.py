"""`predict` keeps a table's own columns, and writes them with the answers in each format."""

import csv
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import transformers
from openpyxl.utils.escape import unescape

from set_lm.prediction.predictor import Predictor
from set_lm.prediction.table_writers import WorkbookWriter
from tests.helpers import json_lines, write_csv

SUFFIXES = [".csv", ".xlsx", ".parquet", ".jsonl"]


@pytest.fixture(scope="module")
def model(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    settings = {"id2label": {0: "bad", 1: "good"}}
    classifier = transformers.BertForSequenceClassification.from_pretrained(bert, **settings)
    classifier.config.takes_pairs = False
    classifier.classifier.weight.data *= 50
    for part in (classifier, transformers.BertTokenizer.from_pretrained(bert)):
        part.save_pretrained(folder)
    return folder


def read_back(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    if path.suffix == ".xlsx":
        sheet = openpyxl.load_workbook(path).active
        assert {cell.data_type for row in sheet for cell in row}.isdisjoint("fe")  # no formula and no error
        header, *rows = ([unescape(cell) if isinstance(cell, str) else cell for cell in row] for row in sheet.values)
        return [dict(zip(header, row, strict=True)) for row in rows]
    return json_lines(path.read_text()) if path.suffix == ".jsonl" else pyarrow.parquet.read_table(path).to_pylist()


@pytest.fixture
def predict(cli, model):
    def run(path, suffix, *options):
        cli("predict", model, path, "--out", path.with_name(f"out{suffix}"), *options)
        return read_back(path.with_name(f"out{suffix}"))

    return run


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_tables_own_cells_stand_beside_the_answers(predict, model, tmp_path, suffix):
    header = ["", "id", "review", "label", "note", "note", "row", ""]
    rows = [
        ["0", "007", "The dog.", "x", "#N/A", "-12.50", "a", ""],
        [],
        ["1", "1e5", "A\nbox", "y", "é", "b", "c", ""],
    ]
    found = predict(write_csv(tmp_path / "in.csv", [header, *rows]), suffix)
    names = ["column_1", "id", "review", "input_label", "note", "note_2", "input_row"]
    assert list(found[0])[:11] == ["row", *names, "text", "label", "score"]
    assert [[row[name] for name in names] for row in found] == [rows[0][:-1], rows[2][:-1]]
    for row, number, answer in zip(found, (2, 4), Predictor(str(model))(["The dog.", "A\nbox"]), strict=True):
        assert (int(row["row"]), row["text"], row["label"]) == (number, answer["text"], answer["label"])
        assert float(row["score"]) == pytest.approx(answer["score"], abs=1e-5)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_key_that_only_a_late_record_has_is_kept(predict, tmp_path, suffix):
    records = [*[{"text": "A dog.", "size": 1}] * 200, {"size": 2.5, "text": "A box.", "late": "yes"}]
    found = predict(write_json_lines(tmp_path / "in.jsonl", records), suffix)
    assert (found[-1]["late"], float(found[-1]["size"]), float(found[0]["size"])) == ("yes", 2.5, 1)
    assert not found[0].get("late") and "input_text" not in found[0]


TYPED = {
    "text": "A dog.",
    "count": -3,
    "long": 2**60 + 1,
    "price": Decimal("1.10"),
    "day": date(2020, 2, 29),
    "old": date(1850, 1, 1),
    "zoned": datetime(2020, 1, 1, 12, tzinfo=UTC),
    "flag": True,
    "tags": ["é", "b"],
    "raw": b"\x00\xff",
    "missing": None,
}
AS_TEXT = {"old": "1850-01-01", "zoned": "2020-01-01T12:00:00+00:00", "raw": "00ff"}
IN_A_CELL = AS_TEXT | {"long": str(2**60 + 1), "tags": '["é", "b"]'}


@pytest.mark.parametrize(
    ("suffix", "changed"),
    [
        (".parquet", {}),
        (".jsonl", AS_TEXT | {"price": "1.10", "day": "2020-02-29"}),
        (".xlsx", IN_A_CELL | {"price": 1.1, "day": datetime(2020, 2, 29)}),
        (".csv", IN_A_CELL | {"count": "-3", "price": "1.10", "day": "2020-02-29", "flag": "True", "missing": ""}),
    ],
)
def test_a_cell_keeps_its_type_or_becomes_text_without_loss(predict, tmp_path, suffix, changed):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([TYPED]), tmp_path / "in.parquet")
    (row,) = predict(tmp_path / "in.parquet", suffix)
    assert {name: row[name] for name in TYPED} == TYPED | changed


def test_a_parquet_column_of_mixed_types_is_text(predict, tmp_path):
    first = {"text": "a", "mixed": 1, "long": 2**60 + 1, "empty": {}, "gap": "", "flag": True, "broken": "\ud800"}
    last = {"text": "b", "mixed": "x", "long": 0.5, "empty": {}, "gap": 4, "flag": 1.5, "broken": ""}
    found = predict(write_json_lines(tmp_path / "in.jsonl", [*[first] * 128, last]), ".parquet")
    assert [found[0][name] for name in first] == ["a", "1", str(2**60 + 1), "{}", None, "true", "\ufffd"]
    assert [found[-1][name] for name in last] == ["b", "x", "0.5", "{}", 4, "1.5", ""]


def test_a_missing_number_is_null_in_json(cli, model, tmp_path):
    path = write_json_lines(tmp_path / "in.jsonl", [{"text": "a", "sizes": [float("nan"), 1]}])
    assert '"sizes": [null, 1]' in cli("predict", model, path)


def test_text_stays_text_in_a_spreadsheet(predict, tmp_path):
    cells = ["=1+1", "-1+1", "@A1", "\t=1", "#REF!", " a\x0b\x00\r\n", "_x000A_", "_x0041\x01", "\uffff"]
    path = write_json_lines(tmp_path / "in.jsonl", [{"text": cell, "=name": cell} for cell in cells])
    found = predict(path, ".xlsx")
    assert [row["text"] for row in found] == [row["=name"] for row in found] == cells
    assert [row["'=name"] for row in predict(path, ".csv")] == [*(f"'{cell}" for cell in cells[:4]), *cells[4:]]


def test_what_a_workbook_cannot_hold_is_refused_before_the_model_runs(cli, model, tmp_path, monkeypatch):
    batches, answer = [], Predictor.__call__
    monkeypatch.setattr(Predictor, "__call__", lambda self, texts: batches.append(texts) or answer(self, texts))
    path = write_csv(tmp_path / "in.csv", [("text", "note"), *[("A dog.", "")] * 3, ("A dog.", "😀" * 16_384)])
    command = ["predict", model, path, "--out", tmp_path / "out/a.xlsx"]
    assert "32,768 characters of 'note' in row 5" in cli(*command, fails=True)
    monkeypatch.setattr(WorkbookWriter, "MOST_ROWS", 2)
    assert "cannot hold so many rows" in cli(*command, fails=True)
    assert all(("A dog.",) not in batch for batch in batches) and not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_input_gives_an_empty_table_and_a_bad_one_gives_none(cli, predict, model, tmp_path, suffix):
    (tmp_path / "in.txt").touch()
    assert predict(tmp_path / "in.txt", suffix) == []
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n' * 600 + "{\n")
    assert "line 601" in cli("predict", model, tmp_path / "in.jsonl", "--out", tmp_path / f"new/a{suffix}", fails=True)
    assert not list((tmp_path / "new").iterdir())


def test_a_folders_answers_name_their_files(predict, tmp_path):
    (tmp_path / "letters").mkdir()
    (tmp_path / "letters/a.txt").write_text("A dog.")
    (row,) = predict(tmp_path / "letters", ".csv")
    assert (row["file"], row["text"]) == ("a.txt", "A dog.")
