"""Copies of an example stay on one side of an automatic split, and are counted between a user's own splits."""

import json

import pytest

from set_lm.data.leaks import ModelView, copy_groups
from set_lm.finetuning.config import BioConfig, ClassifyConfig, GlueConfig
from set_lm.finetuning.span_data import read_span_data
from set_lm.finetuning.text_data import read_class_data, read_glue_data
from tests import made_up
from tests.helpers import write_csv

REVIEWS = made_up.reviews(60)
ROLES = made_up.bracketed_sentences(40)
RESPELLINGS = {
    "case": str.upper,
    "spacing": lambda text: text.replace(".", " .").replace(" ", "\u00a0 "),
    "accents": lambda text: text.replace("e", "é").replace("o", "o\u0308"),
    "invisible": lambda text: text.replace("o", "o\u200b\u00ad"),
    "punctuation": lambda text: f"“{text[:-1]}!”",
    "escaped": lambda text: f"&quot;{text}&amp;quot; &#38;",
    "full width": lambda text: text.replace("a", "ａ"),
}
# What the first release computed for the same files. A folder's identity holds them.
RELEASED_FINGERPRINTS = {
    "reviews": "c421842ca046b50e",
    "roles": "6318ccfe2afcf360",
    "leaky reviews": "6009cd493e40ad53",
    "leaky roles": "236edd86ebbe5bf5",
}
FILES = {
    "reviews": [*REVIEWS, *((text.upper(), label) for text, label in REVIEWS[::7])],
    "roles": [*ROLES, *ROLES[::7]],
    "leaky reviews": [*REVIEWS, *((text.replace(".", " ."), label) for text, label in REVIEWS)],
    "leaky roles": [*ROLES, *(line.replace("The", "THE", 1) for line in ROLES)],
}


def read(name, bert, tmp_path, data=None, **options):
    options = {"model": str(bert), "out": str(tmp_path / "out"), **options}
    if name.endswith("roles"):
        (tmp_path / "a.txt").write_text("\n".join(data or FILES[name]))
        return read_span_data(BioConfig(data=str(tmp_path / "a.txt"), **options))
    path = write_csv(tmp_path / "a.csv", [("text", "label"), *(data or FILES[name])])
    return read_class_data(ClassifyConfig(data=str(path), **options))


def groups(examples, view=None):
    examples = [example if isinstance(example, tuple) else (example,) for example in examples]
    return copy_groups({"train": examples}, view)["train"].tolist()


@pytest.mark.parametrize("way", RESPELLINGS)
def test_a_respelled_text_stays_with_its_original(bert, tmp_path, way):
    original = {" ".join(respell(text).split()): text for text, _ in REVIEWS for respell in (str, RESPELLINGS[way])}
    rows = [(text, dict(REVIEWS)[original[text]]) for text in original]
    labelled = read("reviews", bert, tmp_path, rows)
    trained, held_out = ({original[text] for (text,) in split.texts} for split in labelled.splits.values())
    assert len(held_out) == 9 and not trained & held_out and not labelled.overlaps


def test_texts_that_differ_in_substance_are_not_copies():
    texts = ["1 23", "12.3", "123", "3 + 5", "3 < 5", ":)", ":(", "dog bit man", "man bit dog", "中", "国"]
    assert groups(texts) == list(range(len(texts)))


def test_a_pair_in_the_other_order_is_a_copy_but_one_that_shares_a_text_is_not():
    assert groups([("a b", "c"), ("C", "a b."), ("a", "b c"), ("a b", "d")]) == [0, 0, 1, 2]


def test_what_the_model_does_not_see_does_not_count(bert):
    start = "the dog found a box in the garden"
    texts = [f"{start} near", f"{start} under", f"{start}, near", "the cat", "good 😀", "good 😡", "bad 😡"]
    assert groups(texts, ModelView(str(bert), 10)) == [0, 0, 0, 2, 3, 3, 5]
    assert groups(texts, ModelView(str(bert), 11))[:2] == [0, 1]
    pairs = [(f"{start} near", "a map"), (f"{start} under", "a map"), (f"{start} under", "a lamp")]
    assert groups(pairs, ModelView(str(bert), 10)) == [0, 0, 2]


def test_words_that_are_too_long_for_the_tokenizer_do_not_count(bert):
    texts = [f"the {thing} {letter * length}" for length in (101, 100) for thing in ("dog", "cat") for letter in "ab"]
    assert groups(texts, ModelView(str(bert), 256)) == [0, 0, 2, 2, 4, 5, 6, 7]


def test_sentences_in_another_case_stay_together(bert, tmp_path):
    splits = read("leaky roles", bert, tmp_path).splits.values()
    distinct = [{" ".join(sentence.words).lower() for sentence in sentences} for sentences in splits]
    assert list(map(len, distinct)) == [28, 6, 6] and len(set.union(*distinct)) == 40


def test_overlaps_are_found_by_the_same_rule(bert, tmp_path):
    dev = write_csv(
        tmp_path / "dev.csv", [("text", "label"), (RESPELLINGS["accents"](REVIEWS[0][0]), "blame"), ("Hm.", "blame")]
    )
    labelled = read("reviews", bert, tmp_path, dev=str(dev), test=str(dev))
    assert labelled.overlaps == [
        "1 of 2 validation texts are also in the training set, which flatters that score.",
        "1 of 2 test texts are also in the training set, which flatters that score.",
        "2 of 2 test texts are also in the validation set: the same data was given as both, so that score says "
        "nothing about new texts.",
    ]


def test_glue_names_its_overlaps_and_skips_broken_rows(tmp_path):
    header = "sentence\tlabel\n"
    (tmp_path / "train.tsv").write_text(f"{header}a dog\t0\n{header}a\t1\t0\n#NAME?\t1\na cat\t1\n")
    (tmp_path / "dev.tsv").write_text(f"{header}A cat .\t1\na box\t0\n")
    labelled = read_glue_data(GlueConfig(model="", out="", tasks=["sst2"], data=str(tmp_path)))
    assert labelled.splits["train"].texts == [("a dog",), ("a cat",)]
    assert labelled.overlaps[0].startswith("1 of 2 validation texts") and len(labelled.notes) == 2
    assert str(tmp_path) not in str(labelled.notes)


@pytest.mark.parametrize("name", ["reviews", "roles"])
def test_data_without_such_copies_is_split_as_the_first_release_split_it(bert, tmp_path, name):
    assert read(name, bert, tmp_path).fingerprint == RELEASED_FINGERPRINTS[name]


@pytest.mark.parametrize("folder", ["out", "out/baseline"])
@pytest.mark.parametrize("name", ["leaky reviews", "leaky roles"])
def test_a_folder_keeps_the_split_that_it_started_with_and_reports_the_overlap(bert, tmp_path, name, folder):
    assert read(name, bert, tmp_path).fingerprint != RELEASED_FINGERPRINTS[name]
    record = {"format_version": 1, "identity": {"data": f"the examples {RELEASED_FINGERPRINTS[name]}"}}
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "run.json").write_text(json.dumps(record))
    labelled = read(name, bert, tmp_path)
    assert labelled.fingerprint == RELEASED_FINGERPRINTS[name]
    assert (
        "validation texts are also in the training set" in labelled.overlaps[0] and "new --out" in labelled.overlaps[-1]
    )
