"""Sentences, words, tags and pieces beside NLTK's and `tokenizers`' own."""

import time

import nltk
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from set_lm.text import memo
from set_lm.text.chars import join
from set_lm.text.pieces import PieceSplitter
from set_lm.text.tags import PENN_TAGS
from tests import reference

MARKS = list("......??!!,,:;''''\"\"\"`()[]{}<>-–—*&$%#@«»„’‘“”_/\n\t\xa0\x1c\x85\u200b\u0301")
WORDS = [
    *("a", "I", "e", "g", "U", "S", "Mr", "Dr", "vs", "etc", "St", "p.m", "no", "jan", "The", "the", "He", "Smith"),
    *("cannot", "CanNot", "gımme", "wanna", "gonna", "gotta", "lemme", "more", "n", "t", "s", "d", "ye", "tis", "twas"),
    *("ll", "re", "N'T", "n't", "'s", "1", "12", "1984", "3.5", "٣", "²", "é", "İ", "中", "😀", "--", "...", "walter"),
    *("b", "who", "[SEP]", "dog", "well-known"),
]
pieces_of_text = st.one_of(
    *map(st.sampled_from, (MARKS, WORDS, WORDS, [" "], [" ", ". "])), st.characters(codec="utf-8")
)
texts = st.lists(pieces_of_text, max_size=25).map("".join)
unquoted = st.text(max_size=5).filter(lambda word: word not in ('"', "“", "”"))  # those are rewritten first


def annotated(annotator, batch):
    """For each text, each sentence with its (offset, tag) words."""
    text, spans = join(batch)
    annotation, found, first = annotator.annotate(text, spans), [[] for _ in batch], 0
    for (start, end), owner, last in zip(
        annotation.sentences, annotation.sentence_texts, annotation.sentence_ends, strict=True
    ):
        words = zip(
            annotation.word_spans[first:last, 0] - start, annotation.tags["grammar_ids"][first:last], strict=True
        )
        found[owner].append((text[start:end], list(words)))
        first = last
    return found


def expected(text):
    sentences = (sentence for _, sentence in reference.sentences(text))
    return [
        (sentence, [(offset, tag) for offset, _, tag in reference.tagged_words(sentence)]) for sentence in sentences
    ]


@settings(max_examples=500)
@given(st.lists(texts, min_size=1, max_size=8))
def test_sentences_words_and_tags_are_nltks(tokenizer, batch):
    assert annotated(tokenizer.annotator, batch) == list(map(expected, batch))


@pytest.mark.parametrize("book", ["carroll-alice.txt", "shakespeare-macbeth.txt"])
def test_real_text_is_tagged_as_nltk_does_even_when_the_memos_keep_overflowing(tokenizer, book, monkeypatch):
    monkeypatch.setattr(memo, "MAX_KEYS", 300)
    annotator, paragraphs = tokenizer.make_annotator(False), nltk.corpus.gutenberg.raw(book).split("\n\n")
    for start in range(0, len(paragraphs), 100):
        batch = paragraphs[start : start + 100]
        assert annotated(annotator, batch) == list(map(expected, batch))


@settings(max_examples=200)
@given(st.lists(st.lists(st.one_of(st.sampled_from([*WORDS, "", "-START-", "a b"]), unquoted), max_size=9)))
def test_given_words_are_tagged_as_nltk_does(tokenizer, sentences):
    straight = [[word.translate(reference.STRAIGHT) for word in words] for words in sentences]
    tags = [PENN_TAGS.ids[tag] for words in straight for _, tag in reference.perceptron().tag(words)]
    assert tokenizer.annotator.tag_words(sentences)["grammar_ids"][:-1].tolist() == tags


@pytest.fixture(scope="module")
def splitters(tokenizer):
    plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    plain.no_padding()
    plain.no_truncation()
    plain.encode_special_tokens = True
    return PieceSplitter(tokenizer.backend_tokenizer), plain


@settings(max_examples=300)
@given(texts)
def test_pieces_are_berts(splitters, text):
    ours, plain = splitters
    encoding = plain.encode(text, add_special_tokens=False)
    assert [values.tolist() for values in ours.split(text)] == [encoding.ids, [start for start, _ in encoding.offsets]]


@pytest.mark.parametrize("unit", ["a", "a. ", "a-", "! ", ". ", ") ", "a.", "'", "1.", " "])
def test_a_million_repeats_finish(tokenizer, splitters, unit):
    """Quadratic work would take hours here, and NLTK's own patterns raise TimeoutError."""
    text, started = f"It is {unit * 1_000_000}. Then it ends.", time.process_time()
    annotation = tokenizer.annotator.annotate(*join([text]))
    assert annotation.tags["grammar_ids"][annotation.words_at(splitters[0].split(text)[1])][-1] == PENN_TAGS.ids["."]
    assert time.process_time() - started < 120


def test_a_memo_asks_once_stays_bounded_and_survives_an_interruption(monkeypatch):
    monkeypatch.setattr(memo, "MAX_KEYS", 3)
    asked = []

    def lengths(keys):
        if "!" in keys:
            raise KeyboardInterrupt
        asked.extend(keys)
        return memo.one_row_each(np.array(list(map(len, keys))))

    table = memo.Memo(lengths, row_width=1)

    def look_up(*keys):
        text, spans = join(list(keys))
        found = table.keys(np.array(list(map(ord, text)), np.int32), spans)
        return table.rows[found, 0].tolist()

    assert look_up("a", "bb", "a") == [1, 2, 1]
    assert look_up("bb", "ccc", "") == [2, 3, 0]
    assert asked == ["a", "bb", "ccc", ""]
    assert look_up("a") == [1] and asked[4:] == ["a"]
    with pytest.raises(KeyboardInterrupt):
        look_up("dddd", "!")
    assert look_up("dddd") == [4]


@settings(max_examples=300)
@given(st.lists(texts, min_size=1, max_size=8))
def test_word_spans_cover_every_character_but_spaces(tokenizer, batch):
    text, spans = join(batch)
    words = [text[start:end] for start, end in tokenizer.annotator.annotate(text, spans).word_spans]
    assert all(word.split() == [word] for word in words)
    assert "".join(words) == "".join(text.split())
