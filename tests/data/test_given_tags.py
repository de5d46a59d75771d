import json
import pickle

import numpy as np
import pytest

from set_lm import SetTokenizer
from set_lm.data import bulk_encoding
from set_lm.data.bio.readers import read_source
from set_lm.data.encoding import encode_texts
from set_lm.data.labelled_file import read_labelled_file
from set_lm.data.leaks import ModelView
from set_lm.data.read_options import ReadOptions
from set_lm.data.word_lines import TagColumn
from set_lm.errors import UserError
from set_lm.text.tags import MASK_TAG_ID, NONE_TAG_ID
from tests import tagged_data
from tests.helpers import write_csv

ROWS = tagged_data.sentences(12)
OPTIONS = ReadOptions(tags=TagColumn.of(None))


@pytest.fixture(scope="module")
def given(bert):
    return SetTokenizer.from_bert(bert, need_tag_rows=False, tagger="given", tag_ids={"DET": 1, "NOUN": 2, "VERB": 300})


def test_each_piece_gets_its_words_tag_and_an_unseen_tag_is_no_tag(given):
    text = given.tagged(["the", "dog", "opened", "[MASK]", "\ud800x", "."], ["DET", "NOUN", "VERB", "NOUN", "DET", "?"])
    expected = [NONE_TAG_ID, 1, 2, 300, 300, MASK_TAG_ID, 1, NONE_TAG_ID, NONE_TAG_ID]
    assert given(text)["grammar_ids"] == given(pickle.loads(pickle.dumps(text)))["grammar_ids"] == expected
    assert given(text.words, is_split_into_words=True)["grammar_ids"] == expected
    for plain in (["the dog"], [text, "the dog"]):
        with pytest.raises(ValueError, match="given plain text"):
            given(plain)


def test_many_texts_are_encoded_like_a_few(given, monkeypatch):
    monkeypatch.setattr(bulk_encoding, "MANY_CHARACTERS", 0)
    texts = [(given.tagged(words, tags), given.tagged(words[2:], tags[2:])) for words, tags, *_ in ROWS]
    fast, slow = bulk_encoding.encode_split(given, texts, 64, None, "")[0], encode_texts(given, texts, 64)[0]
    assert np.array_equal(fast.grammar, slow.grammar) and 300 in slow.grammar


@pytest.mark.parametrize("suffix", tagged_data.WRITERS)
def test_every_format_gives_the_same_tags(tmp_path, suffix):
    path = tagged_data.write(tmp_path / f"data.{suffix}", ROWS)
    rows = read_labelled_file(path, OPTIONS).rows
    assert [(row.text[0].words, list(row.text[0].tags), *row.labels) for row in rows] == [row[:3] for row in ROWS]
    (file,) = read_source(path, OPTIONS)
    assert [(list(one.input_tags), one.tags) for one in file.sentences] == [(row[1], row[3]) for row in ROWS]


def test_tables_of_pairs_and_of_single_words(tmp_path):
    rows = [(" ".join(words), " ".join(tags), str(words[:2]), str(tags[:2]), label) for words, tags, label, _ in ROWS]
    pairs = write_csv(tmp_path / "pairs.csv", [("text", "pos", "text_pair", "pos_pair", "label"), *rows])
    first = read_labelled_file(pairs, OPTIONS).rows[0]
    assert [list(text.tags) for text in first.text] == [ROWS[0][1], ROWS[0][1][:2]]
    rows = [(n, *cells) for n, row in enumerate(ROWS) for cells in zip(row[0], row[1], row[3], strict=True)]
    (file,) = read_source(write_csv(tmp_path / "words.csv", [("sentence_id", "word", "POS", "tag"), *rows]), OPTIONS)
    assert [list(one.input_tags) for one in file.sentences] == [row[1] for row in ROWS]


def test_a_contraction_stays_as_written_and_has_the_tag_of_its_first_word(tmp_path):
    lines = [("1", "L'", "DET", "SpaceAfter=No"), ("2", "eau", "NOUN", "_"), ("3-4", "du", "_", "_")]
    lines += [("3", "de", "ADP", "_"), ("4", "le", "DET", "_"), ("5", "lac", "NOUN", "_")]
    block = "".join(f"{n}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t{misc}\n" for n, word, tag, misc in lines)
    (path := tmp_path / "a.conllu").write_text(f"# label = x\n{block}")
    (text,) = read_labelled_file(path, OPTIONS).rows[0].text
    assert (text, text.tags) == ("L'eau du lac", ("DET", "NOUN", "ADP", "NOUN"))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "a dog"}, "has a text but no tags"),
        ({"tokens": ["a", "dog"], "pos": ["DET"]}, "has 2 words and 1 tags"),
        ({"tokens": ["a", "dog"], "pos": [3, 4]}, "numbers as tags"),
    ],
)
def test_faulty_tags_are_refused(tmp_path, record, message):
    (path := tmp_path / "a.jsonl").write_text(json.dumps(record | {"label": "x"}))
    with pytest.raises(UserError, match=f"line 1, .*{message}"):
        read_labelled_file(path, OPTIONS)


@pytest.mark.parametrize(
    ("name", "label_column", "tag_column", "message"),
    [
        ("a.conllu", "upos", None, "labels that it is to predict"),
        ("a.conll", None, "3", "labels that it is to predict"),
        ("a.jsonl", "tags", "tags", "one column, 'tags', for both"),
        ("copy.jsonl", None, None, "labels that it is to predict"),
    ],
)
def test_the_labels_are_never_read_as_tags(tmp_path, name, label_column, tag_column, message):
    copies = [(words, [label[2:] or "O" for label in labels], kind, labels) for words, _, kind, labels in ROWS]
    path = tagged_data.write(tmp_path / name, copies if name.startswith("copy") else ROWS)
    with pytest.raises(UserError, match=message):
        read_source(path, ReadOptions(label_column=label_column, tags=TagColumn.of(tag_column)))


def test_a_pair_that_fits_only_with_three_special_tokens_may_be_cut():
    assert ModelView("any", max_length=9).may_hide_some_of(("a.b", "c.d"))
