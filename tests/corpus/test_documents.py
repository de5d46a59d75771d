"""Every way of storing the same documents gives the same paragraphs."""

import bz2
import gzip
import json
import textwrap

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from set_lm.corpus import documents
from set_lm.corpus.documents import capped, read_file
from set_lm.corpus.layout import detect_layout, paragraphs
from set_lm.data import textfile
from set_lm.errors import UserError
from tests import made_up
from tests.fake_hub import parquet
from tests.helpers import write_csv

DOCUMENTS = made_up.documents(3)
PARAGRAPHS = [document.split("\n") for document in DOCUMENTS]
WRAPPED = "\n\n".join(textwrap.fill(paragraph, 70) for paragraph in PARAGRAPHS[0])
JSON_LINES = "".join(json.dumps({"id": 1, "Text": document}) + "\n\n" for document in DOCUMENTS).encode()
WIKI = "".join(f'<doc id="1" title="a > b">\n{document}\n</doc>\n' for document in DOCUMENTS).encode()


def grouped(passages):
    found = []
    for passage in passages:
        found += [[]] * passage.starts_document
        if texts := paragraphs(passage.text, passage.layout or detect_layout(passage.text)):
            found[-1] = found[-1] + texts
    return found


def read(tmp_path, name, data, encoding="utf-8"):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return grouped(read_file(tmp_path / name, encoding, None, None))


@pytest.mark.parametrize(
    ("name", "data"),
    {
        "a.jsonl": JSON_LINES,
        "wiki_00": WIKI,
        "wiki_01": b"\xef\xbb\xbf\r\n" + WIKI.replace(b"\n", b"\r\n"),
        "wiki_02": JSON_LINES,
        "records.txt": JSON_LINES,
        "wiki_03.bz2": bz2.compress(WIKI[:500]) + bz2.compress(WIKI[500:]),
        "A.JSONL.GZ": gzip.compress(JSON_LINES[:500], mtime=0) + gzip.compress(JSON_LINES[500:], mtime=0),
        "a.jsonl.zst": b"".join(pyarrow.compress(part, "zstd", True) for part in (JSON_LINES[:9], JSON_LINES[9:])),
        "a.parquet": parquet({"title": ["x"] * 3, "content": DOCUMENTS}),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formats_with_several_documents(tmp_path, name, data):
    assert read(tmp_path, name, data) == PARAGRAPHS


def test_both_of_wikiextractors_forms_lose_their_escapes(tmp_path):
    escaped = "Salt &amp; pepper is &quot;hot&quot; at &lt;5 g. It&#39;s at a.org/?b&copy=1, spelled &amp;lt;."
    clean = """Salt & pepper is "hot" at <5 g. It's at a.org/?b&copy=1, spelled &lt;."""
    record = {"id": "1", "revid": "2", "url": "u", "title": "Salt", "text": escaped}
    assert read(tmp_path, "wiki_00", f'<doc id="1">\n{escaped}\n</doc>\n') == [[clean]]
    assert read(tmp_path, "wiki_01", json.dumps(record)) == read(tmp_path, "a.jsonl", json.dumps(record)) == [[clean]]
    assert read(tmp_path, "b.jsonl", json.dumps({"text": escaped})) == [[escaped]]
    del record["revid"]
    assert read(tmp_path, "wiki_02", json.dumps(record)) == read(tmp_path, "c.jsonl", json.dumps(record)) == [[clean]]
    assert read(tmp_path, "hub.jsonl", json.dumps(record | {"url": "https://a.org/wiki/Salt"})) == [[escaped]]


@pytest.mark.parametrize(
    "rows",
    [
        "Old B-ORG\nMill E-ORG\nLeeds S-LOC\n",
        "S-LOC Leeds\nO is\nO wet\n",
        "Her PRP$\nmill NN\nturns VBZ\n. .\n",
        "Mills\tnoun\nturn\tverb\nslowly\tadverb\n",
        "Old B-ORG JJ\nMill I-ORG NN\nturns O VBZ\n",
        "1 Mills mill NNS 2 nsubj\n2 turn turn VBP 0 root\n3 slowly slowly RB 2 advmod\n",
        "# global.columns = ID FORM UPOS\n1\tMills\tNOUN\n2\tturn\tVERB\n3\tetc\tX\n",
    ],
)
def test_rows_of_annotation_are_not_read_as_prose(tmp_path, rows):
    with pytest.raises(UserError, match="a word and its tag on each line"):
        read(tmp_path, "a.conll", rows)


@pytest.mark.parametrize("line", ["I agree.", "The BBC said so on Monday.", "1 And the LORD spoke.", "7\tIt rained."])
def test_short_or_numbered_lines_are_prose(tmp_path, line):
    assert read(tmp_path, "a.txt", 5 * f"{line}\n") == [5 * [line]]


def conllu(*words):
    return "".join(f"{number}\t{form}" + 7 * "\t_" + f"\t{misc}\n" for number, form, misc in words) + "\n"


@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
def test_conllu_gives_its_sentences(tmp_path, name):
    plain = conllu((1, "Dogs", "_"), (2, "bark", "_"))
    joined = conllu(
        ("1-2", "It's", "_"),
        (1, "It", "_"),
        (2, "'s", "_"),
        (2.1, "all", "_"),
        (3, "late", "SpaceAfter=No"),
        (4, ".", "_"),
    )
    text = f"# newdoc id = a\n# text = Dogs  bark\n{plain}{joined}# newdoc\n{plain}"
    assert read(tmp_path, name, text) == [["Dogs  bark", "It's late."], ["Dogs bark"]]
    with pytest.raises(UserError, match="line 3, starts a sentence"):
        read(tmp_path, name, plain.rstrip() + "\n" + plain)


def test_a_csv_row_is_a_document(tmp_path):
    path = write_csv(tmp_path / "a.csv", [["id", "text"], *enumerate(DOCUMENTS)], delimiter=";")
    assert grouped(read_file(path, "utf-8", None, None)) == PARAGRAPHS


@pytest.mark.parametrize(
    "text", [DOCUMENTS[0], DOCUMENTS[0].replace("\n", "\n\n"), WRAPPED], ids=["lines", "spaced", "wrapped"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_plain_text_is_one_document(tmp_path, text, newline):
    text = f"\ufeff{text}".replace("\n", newline)
    assert read(tmp_path, "a.txt", text) == PARAGRAPHS[:1]
    assert read(tmp_path, "a.jsonl", json.dumps({"text": text[1:]})) == PARAGRAPHS[:1]


def test_berts_sentence_a_line_format_separates_documents_at_blank_lines(tmp_path):
    groups = [made_up.sentences(4, seed) for seed in range(3)]
    assert read(tmp_path, "a.txt", "\n\n\n".join(map("\n".join, groups))) == groups


@pytest.mark.parametrize("body", [DOCUMENTS[0], WRAPPED], ids=["lines", "wrapped"])
def test_a_heading_is_not_glued_to_the_next_sentence(tmp_path, body):
    assert read(tmp_path, "a.txt", f"Early life\n{body}") == [["Early life", *PARAGRAPHS[0]]]


def test_gutenbergs_boilerplate_is_cut_and_separates_books(tmp_path):
    book = (
        f"The Project Gutenberg EBook of Dogs\n\n*** START OF THIS PROJECT GUTENBERG EBOOK\nDOGS ***\n\n{WRAPPED}\n\n"
        "End of Project Gutenberg's Dogs\n\n*** END OF THIS PROJECT GUTENBERG EBOOK DOGS ***\nA licence follows.\n"
    )
    assert read(tmp_path, "a.txt", 2 * book) == PARAGRAPHS[:1] * 2


def test_a_long_file_is_read_in_stretches_without_splitting_paragraphs(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "PASSAGE_CHARS", 400)
    assert read(tmp_path, "a.txt", WRAPPED) == PARAGRAPHS[:1]
    assert len(list(read_file(tmp_path / "a.txt", "utf-8", None, None))) > 1


def test_a_source_stops_at_max_documents_or_max_words():
    passages = [documents.Passage(document, "paragraphs") for document in DOCUMENTS]
    assert grouped(capped(passages, 2, None)) == PARAGRAPHS[:2]
    assert grouped(capped(passages, None, len(DOCUMENTS[0].split()) + 1)) == [PARAGRAPHS[0], PARAGRAPHS[1][:1]]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", "Fine.\nCafé.".encode("latin-1"), r"a\.txt, line 2, is not utf-8.*--encoding a\.txt=latin-1"),
        ("a.txt", "Fine.".encode("utf-16-le"), "NUL bytes"),
        ("a.txt", b"Fine.\n" + b"x" * 5001, "line 2, is longer than the limit"),
        ("a.jsonl", b'{"text": "Fine."}\n{"text": ', r"a\.jsonl, line 2"),
        ("a.jsonl", b'{"text": "Fine."}\n{"title": "x"}', "line 2, has no column called 'text'"),
        ("a.jsonl", b'{"text": 5}', "record 1: the text is a int"),
        ("a.jsonl.gz", gzip.compress(JSON_LINES, mtime=0)[:-20], r"Could not read .*a\.jsonl\.gz"),
        ("a.jsonl.zst", pyarrow.compress(JSON_LINES, "zstd", True)[:-20], r"Could not read .*a\.jsonl\.zst"),
        ("a.parquet", b"PAR1", "as Parquet"),
        ("a.txt", b"The DT O\nold JJ O\nMill NNP B-ORG\n", "a word and its tag on each line"),
        ("a.conllu", b"Just prose.\n", "line 1, is not CoNLL-U"),
        ("wiki", WIKI[:-8], "line 17: this <doc> is never closed"),
        ("wiki", WIKI + b"stray", "line 25, lies outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(tmp_path, monkeypatch, name, data, message):
    monkeypatch.setattr(textfile, "MAX_LINE_CHARS", 5000)
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, data)


@given(st.lists(st.sampled_from(['<doc id="1">', "</doc>", "Word.", "", " ", "<doc", "</doc> "]), max_size=8))
def test_wikiextractor_files_lose_no_text_silently(tmp_path, lines):
    try:
        found = read(tmp_path, "wiki", "\n".join(['<doc id="0">', *lines]))
    except UserError as error:
        assert "wiki, line" in str(error)
    else:
        assert sum(document.count("Word.") for document in found) == lines.count("Word.")


def test_lines_without_punctuation_are_not_joined(tmp_path):
    lines = [line.lower().rstrip(".") for line in made_up.sentences(300) if len(line) > 40]
    assert read(tmp_path, "a.txt", "\n".join(lines)) == [lines]
