"""The quick way to encode a large data set gives what the tokenizer gives."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from set_lm.checkpoints.tokenizers import load_tokenizer
from set_lm.data import bulk_encoding
from set_lm.data.bulk_encoding import encode_split
from set_lm.data.encoding import encode_texts

PARTS = [
    "The dog",
    " found ",
    "a box.",
    " ",
    "didn't",
    '"',
    "“",
    "[SEP]",
    "[MASK]",
    "é",
    "中",
    "😀",
    "\u200b",
    "\ud800",
    "\n",
]
TEXTS = st.lists(st.sampled_from([*PARTS, "x" * 101]), max_size=9).map("".join)


@pytest.fixture(scope="module", params=[False, True], ids=["no tags", "tags"])
def either_tokenizer(bert, request):
    return load_tokenizer(str(bert), with_tags=request.param)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(TEXTS), min_size=1) | st.lists(st.tuples(TEXTS, TEXTS), min_size=1), st.sampled_from([9, 16, 99])
)
def test_the_examples_are_the_tokenizers(either_tokenizer, monkeypatch, texts, max_length):
    monkeypatch.setattr(bulk_encoding, "MANY_CHARACTERS", 0)
    monkeypatch.setattr(bulk_encoding, "_CHARACTERS_AT_ONCE", 200)
    assert bulk_encoding._is_plain_bert(either_tokenizer)
    labels = np.arange(len(texts))
    examples, was_cut = encode_split(either_tokenizer, texts, max_length, labels, "Testing")
    expected, expected_cut = encode_texts(either_tokenizer, texts, max_length)
    expected = replace(expected, labels=labels)
    np.testing.assert_equal((vars(examples), was_cut), (vars(expected), expected_cut))


def test_a_tokenizer_with_added_words_is_asked_itself(bert, monkeypatch):
    monkeypatch.setattr(bulk_encoding, "MANY_CHARACTERS", 0)
    tokenizer = load_tokenizer(str(bert), with_tags=False)
    tokenizer.add_tokens(["e-mail"])
    examples, _ = encode_split(tokenizer, [("e-mail",)], 9, None, "Testing")
    assert tokenizer.convert_ids_to_tokens(examples.ids) == ["[CLS]", "e-mail", "[SEP]"]


def test_progress_is_shown(tokenizer, monkeypatch, capsys):
    monkeypatch.setattr("set_lm.progress._SECONDS_BETWEEN_LINES", (0, 0))
    encode_split(tokenizer, [("A dog.",)] * 3, 9, None, "Tokenizing")
    assert "Tokenizing 100%  3 texts" in capsys.readouterr().err
