import re

import numpy as np
import pytest

from set_lm.data.bio.spans import Sentence
from set_lm.distillation.alteration import Alterer, Words
from set_lm.distillation.examples import Sentences, Texts
from set_lm.distillation.label_matching import _best_of_each, _tag_columns
from set_lm.errors import UserError
from set_lm.tasks.span_decoding import decode, tag_set
from tests import made_up


def test_a_word_is_only_swapped_for_one_with_its_tag():
    tags = np.random.default_rng(0).integers(4, size=200)
    words = Words([f"w{number}" for number in range(200)], np.ones(200, bool), tags, np.full(20, 10))
    alterer = Alterer(words)
    made = [alterer.altered(number % 20) for number in range(500)]
    places, chosen = (np.concatenate(part) for part in zip(*made, strict=True))
    assert (tags[places] == tags[chosen]).all() and 0.15 < np.mean(places != chosen) < 0.25
    assert all(len(one.places) for one in made) and any(len(set(one.places // 10)) == 2 for one in made)


def test_new_texts_keep_contractions_and_punctuation_in_one_piece(tokenizer):
    texts = [("The dog doesn't bark, I think.",), ("A cat can't swim, we know.",)]
    alter = Texts(None).alterer(texts, tokenizer.annotator)
    made = {alter(number % 2)[0] for number in range(300)}
    assert len(made) > 100 and not any(" ," in text or " ." in text or "  " in text for text in made)
    known = set(re.findall(r"[\w']+", texts[0][0] + texts[1][0]))
    assert set(re.findall(r"[\w']+", " ".join(made))) == known


def test_either_side_of_a_pair_is_altered_or_both(tokenizer):
    pairs = list(zip(made_up.sentences(20), made_up.sentences(20, seed=1), strict=True))
    alter = Texts(None).alterer(pairs, tokenizer.annotator)
    changed = {tuple(new != old for new, old in zip(alter(0), pairs[0], strict=True)) for _ in range(100)}
    assert changed >= {(True, False), (False, True), (True, True)}


def test_a_predicate_stays_where_it_is_marked(tokenizer):
    sentences = [
        Sentence((*text.split()[:3], "sing", *text.split()[3:]), predicate=(3,)) for text in made_up.sentences(9)
    ]
    alter = Sentences(None).alterer(sentences, tokenizer.annotator)
    made = [alter(number % 9) for number in range(200)]
    assert {one.words[one.predicate[0]] for one in made} == {"sing"} and len({one.predicate for one in made}) > 1


@pytest.mark.parametrize(
    ("theirs", "given", "expected"),
    [
        ("O B-LOC I-LOC B-per I-per", "B-per I-per B-LOC B-per", "B-PER I-PER O B-PER"),
        ("I-PER O", "I-PER I-PER O I-PER", "B-PER I-PER O B-PER"),
        ("O B-PER I-PER E-PER S-PER", "B-PER E-PER S-PER O", "B-PER I-PER B-PER O"),
    ],
)
def test_a_teachers_tags_become_ours(theirs, given, expected):
    theirs, ours = theirs.split(), tag_set(["PER"])
    logits = 5 * np.eye(len(theirs))[[theirs.index(tag) for tag in given.split()]]
    ((tags, _),) = decode(_best_of_each(logits, _tag_columns(ours, theirs, "it")), [4], ours)
    assert tags == expected.split()
    with pytest.raises(UserError, match="has no label 'ORG'"):
        _tag_columns(tag_set(["PER", "ORG"]), theirs, "it")
