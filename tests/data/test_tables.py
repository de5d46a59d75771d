"""Tables as people save them give the clean file's rows, or a message that names the cause."""

import csv
import io
import json

import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from set_lm.data.columns import Column, find_columns
from set_lm.data.reading import Reading
from set_lm.data.tables import read_table
from set_lm.errors import UserError
from tests.fake_hub import parquet

COLUMNS = [Column("--text_column", ("text", "sentence", "claim")), Column("--label_column", ("label",))]
ROWS = [["NA", "a"], ["null", "b"], ["007", "1"], ['He said "no", twice; ok', "a"], ["two\nlines", "b"], ["Café", "a"]]
TABLE = [["text", "label"], *ROWS]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def delimited(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def workbook(*sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def arrow_stream(columns):
    table, data = pyarrow.table(columns), io.BytesIO()
    with pyarrow.ipc.new_stream(data, table.schema) as writer:
        writer.write(table)
    return data.getvalue()


def read(tmp_path, name, data, **options):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [list(cells) for _, cells in read_table(tmp_path / name, COLUMNS, **options)]


VARIANTS = {
    "clean.csv": delimited(TABLE, lineterminator="\n"),
    "bom-crlf.CSV": "\ufeff" + delimited(TABLE),
    "semicolons.csv": "sep=;\n" + delimited(TABLE, delimiter=";"),
    "tabs.csv": delimited(TABLE, delimiter="\t"),
    "quoted.tsv": delimited(TABLE, delimiter="\t", quoting=csv.QUOTE_ALL),
    "title.csv": delimited([["Claims, 2026", ""], [], *TABLE]),
    "gaps.csv": delimited([TABLE[0], ["", ""], *ROWS[:2], [], [" "], TABLE[0], *ROWS[2:], []]),
    "header.csv": delimited([["", " LABEL", "Sentence "], *([i, label, text] for i, (text, label) in enumerate(ROWS))]),
    "comments.csv": "# Made by hand, in May, for tests\n"
    + delimited([*TABLE[:3], ["# more", "to", "come"], ["#"], *TABLE[3:]]),
    "joined.csv": delimited(TABLE[:3]) + "\ufeff" + delimited([["Text ", "LABEL"], *ROWS[2:]], quoting=csv.QUOTE_ALL),
    "joined-swapped.csv": delimited([*TABLE[:3], ["label", "sentence"], *(row[::-1] for row in ROWS[2:])]),
    "joined.jsonl": "".join("\ufeff" + json.dumps({"label": label, "text": text}) + "\n" for text, label in ROWS),
    "a.arrow": arrow_stream(dict(zip(TABLE[0], zip(*ROWS, strict=True), strict=True))),
    "escaped.xlsx": workbook([[cell.replace("\n", "_x000A_") for cell in row] for row in TABLE]),
    "trailing.csv": delimited([TABLE[0], *([*row, ""] for row in ROWS)]),
    "a.jsonl": "\n\n".join(json.dumps({"Label": label, "text": text}) for text, label in ROWS),
    "array.json": json.dumps(RECORDS),
    "indented.JSON": "\ufeff\r\n" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "joined.json": json.dumps(RECORDS[:2]) + "\n" + json.dumps(RECORDS[2:], indent=1),
    "objects.json": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "arrays.json": json.dumps(TABLE),
    "pandas.json": json.dumps({name: dict(enumerate(row[name] for row in RECORDS)) for name in TABLE[0]}),
    "pandas-split.json": json.dumps({"columns": TABLE[0], "index": list(range(len(ROWS))), "data": ROWS}),
    "a.parquet": parquet(dict(zip(TABLE[0], zip(*ROWS, strict=True), strict=True))),
    "a.xlsx": workbook([["Notes"]], [["Claims"], [], *([None, *row] for row in TABLE)]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_same_rows(tmp_path, name):
    assert read(tmp_path, name, VARIANTS[name]) == ROWS


def test_bare_quotes_in_a_tsv_are_text(tmp_path):
    assert read(tmp_path, "a.tsv", 'text\tlabel\n"a\t1\nb" he said\t0\n') == [['"a', "1"], ['b" he said', "0"]]


def test_another_encoding_is_named(tmp_path):
    data = delimited(TABLE).encode("cp1252")
    with pytest.raises(UserError, match=r"a\.csv, line 8, is not utf-8.*--encoding"):
        read(tmp_path, "a.csv", data)
    assert read(tmp_path, "a.csv", data, encoding="cp1252") == ROWS


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "text,label\nfine,a\none, two,b\n", "line 3, has 3 cells and the header has 2"),
        ("a.csv", 'text,label\n"open,a\nnext,b\n', "line 2: a quoted cell is not closed"),
        ("a.csv", "body;label\nx;a\n", "no column called 'text'.*holds 'body', 'label'.*--text_column"),
        ("a.csv", "sentence,claim,label\nx,y,a\n", "columns 'sentence' and 'claim'. Choose one"),
        ("a.csv", "text,label,notes\nfine,a,\nWell, yes,b,\n", "line 3, has 4 cells"),
        ("a.csv", "id,kind,tag\n1,claim,label\n2,post,x\n", "no column called"),
        ("a.tsv", 'text\tlabel\n"a\t1\nb"\t0\n', "line 2: a quote opens here"),
        ("a.jsonl", '{"text": "x", "label": "a"}\n[{"text": "x"}]', "line 2, holds a list"),
        ("a.json", '[\n{"text": "x", "label": "a"},\n]', "line 2, column 28, is not JSON"),
        ("a.json", '[{"text": "x", "label": "a"}, 7]', "record 2, is a int"),
        ("a.csv", "It works,a\nIt broke,b\n", "If there is no header.*each column's number.*--text_column 1"),
        ("a.docx", b"PK", r"cannot be read \(\.docx\)"),
        ("a.spacy", b"PK", "spaCy"),
        ("a.xlsx", workbook(TABLE, TABLE), "several sheets"),
        ("a.xlsx", b"text,label", "as a workbook"),
        ("a.xls", b"", "Save it as"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_files_name_the_cause(tmp_path, name, data, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, data)


@pytest.mark.parametrize("name", ["clean.csv", "quoted.tsv", "a.jsonl", "array.json", "a.parquet", "a.arrow", "a.xlsx"])
@settings(max_examples=100)
@given(st.randoms(use_true_random=True), st.sampled_from(b'"\t\n,{\0\xe9'))
def test_a_file_with_a_wrong_byte_is_read_or_refused_by_name(tmp_path, name, generator, byte):
    data = bytearray(VARIANTS[name] if isinstance(VARIANTS[name], bytes) else VARIANTS[name].encode())
    data[generator.randrange(len(data))] = byte
    try:
        rows = read(tmp_path, name, bytes(data))
    except UserError as error:
        assert name in str(error)
    else:
        assert all(len(row) == len(COLUMNS) for row in rows)


def test_a_json_record_may_leave_a_key_out_but_not_misspell_it(tmp_path):
    start = '{"text": "a", "label": "x"}\n'
    assert read(tmp_path, "a.jsonl", start + '{"text": "b"}\n' + start) == [["a", "x"], ["b", None], ["a", "x"]]
    with pytest.raises(UserError, match="line 2, has no column called 'label'"):
        read(tmp_path, "a.jsonl", start + '{"text": "b", "lable": "x"}')


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_spreadsheets_errors_are_empty_cells_and_are_counted(tmp_path, name):
    table, reading = [TABLE[0], ["#NAME?", "a"], ["#fine!", "#N/A"], ["x", "#DIV/0!"]], Reading(name)
    data = delimited(table) if name == "a.csv" else workbook(table)
    assert read(tmp_path, name, data, reading=reading) == [["", "a"], ["#fine!", ""], ["x", ""]]
    assert reading.notes == [f"{name}: read a spreadsheet's error, such as #N/A, as an empty cell 3 times (2, 3, 4)."]


def test_a_sheet_that_is_not_read_is_named(tmp_path):
    reading = Reading("a.xlsx")
    assert read(tmp_path, "a.xlsx", workbook(TABLE[:3], ROWS[2:]), reading=reading) == ROWS[:2]
    (note,) = reading.notes
    assert "the 4 rows of the sheet 'Sheet2' were not read" in note


def test_a_hashtag_or_a_column_called_hash_is_no_comment(tmp_path):
    assert read(tmp_path, "a.csv", "#,text,label\n1,# one,a\n") == [["# one", "a"]]
    assert read(tmp_path, "a.csv", "text,label\n#fun\n# of dogs,a\n") == [["#fun", ""], ["# of dogs", "a"]]


def test_a_given_name_wins_and_takes_its_column_from_the_usual_names():
    pair = Column.named("--pair_column", None, ("hypothesis",), required=False)
    given = [Column.named("--text_column", name, ()) for name in ("Text", "hypothesis")]
    assert find_columns(["text", "Text", "hypothesis"], [given[0], pair], "here") == [1, 2]
    assert find_columns(["text", "Text", "hypothesis"], [given[1], pair], "here") == [2, None]
    with pytest.raises(UserError, match="one column, 'Text', for both --text_column and --label_column"):
        find_columns(["Text"], [given[0], Column.named("--label_column", "text", ())], "here")


def test_a_table_of_one_column_may_repeat_its_header_and_hold_comments(tmp_path):
    texts = ["Text", "# 4 screws", "# [Thing: screws]", "# quoted", "# Title\n# and more"]
    (tmp_path / "a.csv").write_text(
        'text\nText\ntext\n# from Kim, in May\n# 4 screws\n# [Thing: screws]\n"# quoted"\n"# Title\n# and more"\n# end'
    )
    reading = Reading("a.csv")
    assert [text for _, (text,) in read_table(tmp_path / "a.csv", COLUMNS[:1], reading=reading)] == texts
    assert reading.notes == [
        "a.csv: skipped 1 rows that repeat the header (3).",
        "a.csv: skipped 2 comment lines (4, 10).",
    ]


def test_json_records_do_not_switch_between_two_keys_that_stand_side_by_side(tmp_path):
    both, one = '{"text": "a", "claim": "b", "label": "x"}\n', '{"claim": "c", "label": "x"}\n'
    assert read(tmp_path, "a.jsonl", both + one + both) == [["a", "x"], [None, "x"], ["a", "x"]]
    with pytest.raises(UserError, match=r"line 2, has both 'text' and 'claim'.*--text_column"):
        read(tmp_path, "a.jsonl", one + both)
