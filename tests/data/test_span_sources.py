"""Offsets, a word in each row and CoNLL-U give the same sentences as bracketed text."""

import json
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from set_lm.data.bio.dataset import read_bio
from set_lm.data.bio.offsets import read_offsets
from set_lm.data.bio.spans import Sentence, Span, parse_brackets, spans_of
from set_lm.data.read_options import ReadOptions
from set_lm.data.reading import Reading
from set_lm.errors import UserError
from tests.data.test_table_sources import write
from tests.data.test_tables import delimited, workbook

LINES = [
    "Nothing , # here .",
    "[ORG: Blue Mill] moved to [LOC: Oslo] .",
    '🎉 🎉 [PER: Ann] said " NA " to [PER: Bo] [PER: Cy] today',
]
SENTENCES = [parse_brackets(line, "") for line in LINES]


def read(tmp_path, name, data, **options):
    return read_bio(str(write(tmp_path, {name: data})), ReadOptions(**options)).given["train"]


def with_offsets(length=len):
    """Each text, and its spans as (start, end, role, text)."""
    for one in SENTENCES:
        starts = list(accumulate((length(word) + 1 for word in one.words), initial=0))
        spans = [(starts[a], starts[b] - 1, role, " ".join(one.words[a:b])) for role, a, b in one.spans]
        yield " ".join(one.words), spans


def objects(spans, *keys):
    return [dict(zip(keys, span, strict=False)) for span in spans]


def studio_values(spans):
    return [{"start": start, "end": end, "text": text, "labels": [role]} for start, end, role, text in spans]


def studio_task(text, spans):
    result = [{"from_name": "names", "type": "labels", "value": value} for value in studio_values(spans)]
    return {"data": {"text": text}, "annotations": [{"result": [*result, {"type": "relation"}]}]}


def prodigy(text, spans):
    record = {"text": text, "_input_hash": 1, "tokens": [{"text": "x", "start": 0, "end": 1}], "answer": "accept"}
    return record | ({"spans": objects(spans, "start", "end", "label")} if spans else {})


EXPORTS = {
    "doccano": lambda text, spans: {"text": text, "label": [span[:3] for span in spans[::-1]], "Comments": []},
    "doccano 1.2": lambda text, spans: {"text": text, "labels": [span[:3] for span in spans]},
    "doccano 1.4": lambda text, spans: {"data": text, "label": [span[:3] for span in spans]},
    "doccano's relations": lambda text, spans: {
        "text": text,
        "entities": objects(spans, "start_offset", "end_offset", "label"),
        "relations": [{"from_id": 1, "to_id": 2}],
    },
    "Label Studio": studio_task,
    "its JSON-MIN": lambda text, spans: {"text": text} | ({"label": studio_values(spans)} if spans else {}),
    "Prodigy": prodigy,
    "spaCy": lambda text, spans: {"text": text, "ents": objects(spans, "start", "end", "label"), "tokens": []},
    "spaCy's pairs": lambda text, spans: [text, {"entities": [span[:3] for span in spans]}],
    "spaces and repeats": lambda text, spans: {
        "text": f"{text} ",
        "spans": 2 * [[a, b + 1, r] for a, b, r, _ in spans],
    },
}


@pytest.mark.parametrize("length", [len, lambda word: len(word.encode("utf-16-le")) // 2], ids=["characters", "UTF-16"])
@pytest.mark.parametrize("tool", EXPORTS)
def test_exports_of_offsets(tmp_path, tool, length):
    records = [EXPORTS[tool](*row) for row in with_offsets(length)]
    assert read(tmp_path, "a.json", json.dumps(records, indent=1)) == SENTENCES
    assert read(tmp_path, "a.jsonl", "\r\n".join(map(json.dumps, records))) == SENTENCES


@pytest.mark.parametrize("spelled", [lambda spans: json.dumps(studio_values(spans)) if spans else "", repr])
def test_offsets_in_a_spreadsheets_cells(tmp_path, spelled):
    rows = [[text, spelled(spans)] for text, spans in with_offsets()]
    assert read(tmp_path, "a.csv", delimited([["Names"], ["Text", "Label"], *rows], delimiter=";")) == SENTENCES
    assert read(tmp_path, "a.xlsx", workbook([["text", "mine"], *rows]), label_column="mine") == SENTENCES
    assert read(tmp_path, "a.tsv", delimited(rows, delimiter="\t"), text_column="1", label_column="2") == SENTENCES


def test_spacys_binary_files(tmp_path):
    spacy = pytest.importorskip("spacy")
    docs = [spacy.tokens.Doc(spacy.vocab.Vocab(), list(one.words), ents=one.tags) for one in SENTENCES]
    assert read(tmp_path, "a.spacy", spacy.tokens.DocBin(docs=docs).to_bytes()) == SENTENCES


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"text": "(Oslo's)", "label": [[1, 5, "X"]]}, ("(", "Oslo", "'s)")),
        ({"text": "在北京住", "label": [[1, 3, "X"]]}, ("在", "北京", "住")),
        ({"text": "a 5km", "spans": [[2, 3, "X"]], "tokens": [{"start": 2, "end": 3}]}, ("a", "5", "km")),
    ],
)
def test_a_span_may_end_where_there_is_no_space(tmp_path, record, words):
    assert read(tmp_path, "a.jsonl", json.dumps(record)) == [Sentence(words, (Span("X", 1, 2),))]


def test_tags_and_brackets_win_over_a_further_column_of_offsets(tmp_path):
    for record in ({"text": "[X: a] b"}, {"text": "a b", "tags": ["B-X", "O"]}):
        sentences = read(tmp_path, "a.jsonl", json.dumps(record | {"entities": [[2, 3, "Y"]]}))
        assert sentences == [Sentence(("a", "b"), (Span("X", 0, 1),))]


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([[0, 3, "A"]], r"line 2: the span A 0-3 \('Blu'\) cuts the word 'Blue'.* 1 more have such faults: 3"),
        ([[0, 9, "A"], [5, 9, "B"]], r"A 0-9 \('Blue Mill'\) and B 5-9 \('Mill'\) overlap"),
        ([[5, 20, "A"]], "outside the text's 9 characters"),
        ([[4, 4, "A"]], "is empty"),
        ([{"start": 0, "end": 4, "label": "A", "text": "Mill"}], "should hold 'Mill'"),
        ([[0, 4]], "is no span"),
        ("B-A O", "where a list of spans belongs"),
    ],
)
def test_faulty_offsets_name_the_cause(tmp_path, spans, message):
    records = [{"text": "Blue Mill", "label": label} for label in ([[0, 4, "A"]], spans, spans)]
    with pytest.raises(UserError, match=message):
        read(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)))


@given(
    st.text("ab ,🎉\n", max_size=8),
    st.lists(st.tuples(st.integers(-1, 9), st.integers(0, 9), st.just("X")), max_size=3),
)
def test_any_offsets_keep_the_text_or_give_an_error(text, spans):
    try:
        sentences = read_offsets([(1, [text, spans, None])], "here", Reading("here"))
    except UserError as error:
        assert str(error).startswith("here, line 1")
    else:
        assert "".join(word for one in sentences for word in one.words) == "".join(text.split())
        assert all(spans_of(one.tags) == one.spans for one in sentences)


def word_rows(first, later=None, between=()):
    """The rows of all words, each after its sentence's id."""
    return [
        row
        for number, one in enumerate(SENTENCES)
        for row in (
            *(
                [(first if later is None or not place else later).format(number), word, "NN", tag]
                for place, (word, tag) in enumerate(zip(one.words, one.tags, strict=True))
            ),
            *between,
        )
    ]


SPARSE = [["Sentence #", "Word", "POS", "Tag"], *word_rows("Sentence: {}", "")]
FULL = [["sentence_id", "words", "pos", "labels"], *word_rows("{}")]
WORD_TABLES = {
    "sparse.csv": delimited(SPARSE),
    "sparse.tsv": delimited(SPARSE, delimiter="\t"),
    "sparse-id-last.tsv": delimited([row[::-1] for row in SPARSE], delimiter="\t"),
    "sparse.xlsx": workbook([["Names"], [], *SPARSE]),
    "gaps.csv": delimited([["Names, 2026"], *SPARSE[:3], [], *SPARSE[3:]], delimiter=";"),
    "full.csv": delimited(FULL),
    "title.tsv": delimited([["A word list"], [], ["id", "word", "pos", "tag"], *FULL[1:]], delimiter="\t"),
    "id-called-sentence.csv": delimited([["SENTENCE", "TOKEN", "POS", "LABEL"], *FULL[1:]]),
    "other-id.csv": delimited([["tweet", "token", "pos", "ner"], *word_rows("t{}")]),
    "empty-rows.csv": delimited([["", "word", "pos", "tag"], *word_rows("", between=[["", "", "", ""]])]),
    "full.jsonl": "\n".join(json.dumps(dict(zip(FULL[0], row, strict=True))) for row in FULL[1:]),
}


@pytest.mark.parametrize("name", WORD_TABLES)
def test_a_word_in_each_row(tmp_path, name):
    assert read(tmp_path, name, WORD_TABLES[name]) == SENTENCES


@pytest.mark.parametrize("rows", [SPARSE[1:], FULL[1:], FULL])
def test_a_word_in_each_row_with_columns_by_number(tmp_path, rows):
    assert read(tmp_path, "a.csv", delimited(rows), text_column="2", label_column="4") == SENTENCES


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*FULL, ["2", "late", "NN", "0"]], f"line {len(FULL) + 1}: '0' is no BIO tag"),
        ([FULL[0], *sorted(FULL[1:], key=lambda row: row[1][::-1])], "Was the table sorted"),
        ([["word", "tag"], *101 * [["a", "B-X"], ["b", "O"]]], "nothing shows where a sentence ends"),
        ([["word", "tag", "label"], ["a", "B-X", "B-Y"]], "tags in 'tag' and 'label'"),
    ],
)
def test_faulty_word_rows_name_the_cause(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, "a.csv", delimited(rows))


def conllu(misc):
    return "\n".join(
        "# text = Unused\n1-2\tBoth"
        + 8 * "\t_"
        + "\n"
        + "".join(
            f"{number}\t{word}\t_\tNOUN" + 5 * "\t_" + f"\t{misc(tag)}\n"
            for number, (word, tag) in enumerate(zip(one.words, one.tags, strict=True), start=1)
        )
        for one in SENTENCES
    )


@pytest.mark.parametrize(
    "misc",
    [
        lambda tag: f"SpaceAfter=No|name={tag}",
        lambda tag: "_" if tag == "O" else f"NER={tag}",
        lambda tag: "_" if tag == "O" else tag,
    ],
)
def test_conllu_with_spans_in_its_last_column(tmp_path, misc):
    assert read(tmp_path, "a.conllu", conllu(misc).replace("\n", "\r\n")) == SENTENCES


def test_conllu_without_one_key_of_spans_needs_a_choice(tmp_path):
    two, none = conllu(lambda tag: f"Chunk=B-NP|NER={tag}"), conllu(lambda tag: "_")
    with pytest.raises(UserError, match="keys Chunk, NER of MISC"):
        read(tmp_path, "a.conllu", two)
    assert read(tmp_path, "a.conllu", two, label_column="ner") == SENTENCES
    with pytest.raises(UserError, match="CoNLL-U without spans"):
        read(tmp_path, "a.txt", none)
    assert read(tmp_path, "a.txt", none, label_column="upos")[0].tags == 5 * ["B-NOUN"]
