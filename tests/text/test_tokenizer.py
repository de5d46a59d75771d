import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import nltk
import numpy as np
import pytest
import transformers

from set_lm import SetTokenizer
from set_lm.checkpoints.finding import model_folder
from set_lm.errors import UserError
from set_lm.text.annotator import ending_in_no_tag
from set_lm.text.annotators import ANNOTATORS
from set_lm.text.nltk_annotator import NltkAnnotator
from set_lm.text.tags import DEPENDENCY_LABELS, NONE_TAG_ID, PENN_TAGS, TagSet
from tests import made_up, reference

TEXTS = [
    "She didn’t say “no”.",
    "''Two loaves,\" he said. Mr. AL-AIN cannot come.",
    "A \u200b word \xad and \ufffd and \u0301 vanish here.",
    f"A {'x' * 101} word, 中文 and 😀 too.",
    "he did n't go .",
    "see the [SEP] and [MASK] tokens",
    "FENDT and [unused60] are text",
    "",
]


@pytest.fixture(params=["tiny", "google-bert/bert-base-uncased", "google-bert/bert-base-cased"], scope="module")
def both(request, bert):
    try:
        folder = bert if request.param == "tiny" else model_folder(request.param, with_weights=False)
    except UserError as error:
        pytest.skip(str(error))
    return SetTokenizer.from_bert(folder), transformers.BertTokenizer.from_pretrained(folder)


def tags_of(tokenizer, *arguments, **options):
    return tokenizer.convert_ids_to_tokens(tokenizer(*arguments, **options)["grammar_ids"])


def test_ids_equal_berts_and_tags_equal_the_reference(both):
    ours, stock = both
    output, plain = (tokenizer(TEXTS, split_special_tokens=True) for tokenizer in both)
    assert {name: output[name] for name in plain} == dict(plain)
    for text, ids, tags in zip(TEXTS, output["input_ids"], output["grammar_ids"], strict=True):
        expected = [tag for _, sentence in reference.encode(text, stock.backend_tokenizer) for tag in sentence]
        assert tags == [NONE_TAG_ID, *expected, NONE_TAG_ID]
        assert not PENN_TAGS.tokens.keys() & set(ids)
    assert ours.convert_ids_to_tokens([50, 52, 85, 86, 96, 97]) == [
        "FENCC",
        "FENDT",
        "FENMD",
        "FENRP",
        "FENMASK",
        "FENNONE",
    ]
    assert ours.convert_tokens_to_ids(["FENNN", "FENPRPS"]) == [59, 66]


def test_curly_quotes_get_the_tags_of_straight_ones(both):
    assert tags_of(both[0], "She didn’t say “no”.") == tags_of(both[0], 'She didn\'t say "no".')


def test_only_a_real_mask_hides_its_tag(tokenizer):
    assert tags_of(tokenizer, "the [MASK] [SEP]") == ["FENNONE", "FENDT", "FENMASK", "FENNONE", "FENNONE"]
    assert "FENMASK" not in tags_of(tokenizer, "the [MASK]", split_special_tokens=True)


def test_a_lone_surrogate_is_dropped(tokenizer):
    assert tokenizer("the \ud800 dog")["input_ids"] == tokenizer("the dog")["input_ids"]


def test_pairs_are_tagged_apart(tokenizer):
    first, second = (tokenizer(text)["grammar_ids"] for text in TEXTS[:2])
    assert tokenizer(*TEXTS[:2])["grammar_ids"] == first + second[1:]
    assert tokenizer([TEXTS[0]] * 2, [TEXTS[1]] * 2)["grammar_ids"] == [first + second[1:]] * 2
    assert tokenizer([tuple(TEXTS[:2])])["grammar_ids"] == [first + second[1:]]


def test_given_words_keep_their_tags_past_words_without_pieces(tokenizer):
    words = ["The", "", "\u200b", "dog", "dropped", "it"]
    tags = [PENN_TAGS.ids[tag] for _, tag in nltk.pos_tag(words)]
    output = tokenizer(words, is_split_into_words=True)
    assert output["grammar_ids"] == [NONE_TAG_ID if word is None else tags[word] for word in output.word_ids()]
    pairs = tokenizer([words, ["dog"]], [words, words], is_split_into_words=True)["grammar_ids"]
    assert pairs[0] == output["grammar_ids"] + output["grammar_ids"][1:]


@pytest.mark.parametrize("side", ["left", "right"])
def test_truncation_and_padding_keep_tags_beside_their_pieces(bert, side):
    tokenizer = SetTokenizer.from_bert(bert, truncation_side=side, padding_side=side)
    texts = [TEXTS[1], "The dog"]
    whole = tokenizer(texts)
    long, short = whole["grammar_ids"]
    cut = tokenizer(texts, truncation=True, max_length=8, padding=True, return_tensors="pt")["grammar_ids"].tolist()
    none = [NONE_TAG_ID]
    assert cut[0] == none + (long[1:7] if side == "right" else long[-7:-1]) + none
    assert cut[1] == (short + 4 * none if side == "right" else 4 * none + short)
    collated = transformers.DataCollatorWithPadding(tokenizer)([tokenizer(text) for text in texts])
    assert collated["grammar_ids"].tolist() == tokenizer(texts, padding=True)["grammar_ids"]


def test_overflowing_windows_have_the_whole_texts_tags(tokenizer):
    windows = tokenizer(["The dog", TEXTS[1]], truncation=True, max_length=7, return_overflowing_tokens=True)
    assert [tag for row in windows["grammar_ids"][1:] for tag in row[1:-1]] == tokenizer(TEXTS[1])["grammar_ids"][1:-1]


def test_a_saved_or_pickled_tokenizer_needs_no_nltk_data(tokenizer, tmp_path, monkeypatch):
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setattr(nltk.data, "path", [])
    for copy in (SetTokenizer.from_pretrained(tmp_path), pickle.loads(pickle.dumps(tokenizer))):
        assert dict(copy(TEXTS)) == dict(tokenizer(TEXTS))
        assert copy.fingerprint == tokenizer.fingerprint
    assert SetTokenizer.from_pretrained(tmp_path, do_lower_case=False).fingerprint != tokenizer.fingerprint


def test_threads_may_share_a_tokenizer(bert, tokenizer):
    texts = [f"{sentence} Word{'abcdefg'[i % 7] * (i // 7 + 1)}." for i, sentence in enumerate(made_up.sentences(200))]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(SetTokenizer.from_bert(bert), texts))
    assert [output["grammar_ids"] for output in outputs] == tokenizer(texts)["grammar_ids"]


def test_a_missing_tagger_or_missing_tag_rows_are_named(bert, tmp_path):
    with pytest.raises(ValueError, match="from_bert"):
        SetTokenizer.from_pretrained(bert)
    transformers.BertTokenizer().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="rows 50 to 97"):
        SetTokenizer.from_bert(tmp_path)


def test_spacys_labels_are_for_our_words_cached_and_recorded(bert, tmp_path, monkeypatch):
    spacy = pytest.importorskip("spacy")
    parser, words = spacy.load("en_core_web_sm"), ["The", "dog", "watched", "a", "bird", "."]
    assert set(parser.get_pipe("parser").labels) == DEPENDENCY_LABELS.ids.keys()
    doc = parser(spacy.tokens.Doc(parser.vocab, words))
    SetTokenizer.from_bert(bert, tagger="spacy", dependencies=True).save_pretrained(tmp_path)
    tokenizer = SetTokenizer.from_pretrained(tmp_path)
    tokenizer.annotator.cache_folder = tmp_path / "labels"
    output = tokenizer(words, is_split_into_words=True)
    assert output["grammar_ids"][1:-1] == [PENN_TAGS.ids[word.tag_] for word in doc]
    assert output["dependency_ids"][1:-1] == [DEPENDENCY_LABELS.ids[word.dep_] for word in doc]
    monkeypatch.setattr(tokenizer.annotator, "_parse", None)
    assert dict(tokenizer("The dog watched a bird.")) == dict(output)
    with pytest.raises(ValueError, match=r"en_core_web_sm==0\.1"):
        SetTokenizer.from_pretrained(tmp_path, spacy_model="en_core_web_sm==0.1")("A dog.")


def test_spacy_works_without_a_writable_cache(bert, tmp_path):
    pytest.importorskip("spacy")
    tokenizer = SetTokenizer.from_bert(bert, tagger="spacy")
    expected = tokenizer("The dog watched a bird.")["grammar_ids"]
    (tmp_path / "home").touch()
    tokenizer.annotator.cache_folder = tmp_path / "home" / "labels"
    assert tokenizer("The dog watched a bird.")["grammar_ids"] == expected


class ShapeAnnotator(NltkAnnotator):
    """Tags each word by its first letter, as an example of a new annotator with a tag set of its own."""

    def __init__(self, settings):
        super().__init__(settings)
        self.id_of = settings.tag_set.id_of

    def annotate(self, text, texts):
        annotation = super().annotate(text, texts)
        return replace(annotation, tags=self.tag_words(annotation.sentence_words(text)))

    def tag_words(self, sentences):
        shapes = ["UPPER" if word.istitle() else "LOWER" if word.islower() else "?" for word in chain(*sentences)]
        return {"grammar_ids": ending_in_no_tag(np.array(list(map(self.id_of, shapes)), np.uint8))}


def test_a_new_annotator_needs_one_line_and_its_tag_set_is_saved(bert, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setitem(ANNOTATORS, "shape", ShapeAnnotator)
    SetTokenizer.from_bert(bert, tagger="shape", tag_ids={"UPPER": 10, "LOWER": 11}).save_pretrained(tmp_path)
    loaded = SetTokenizer.from_pretrained(tmp_path)
    expected = ["FENNONE", "FENUPPER", "FENLOWER", "FENNONE", "FENNONE"]
    assert tags_of(loaded, "The dog.") == tags_of(loaded, ["The", "dog", "."], is_split_into_words=True) == expected
    assert loaded.fingerprint != tokenizer.fingerprint


@pytest.mark.parametrize("row", [-1, 96, 97, 4096])
def test_a_tag_id_that_is_reserved_or_does_not_fit_a_shard_is_refused(row):
    with pytest.raises(ValueError, match=f"NOUN has id {row}"):
        TagSet({"NOUN": row})
