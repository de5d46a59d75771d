"""NLTK's averaged perceptron tagger as a compiled loop, which gives exactly NLTK's tags."""

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np

from .memo import Memo, one_row_each
from .numba_cache import njit
from .tags import TagSet

# What is stored for each distinct word: the tag that it always has (or -1), and the numbers of its features.
FIXED_TAG, SUFFIX, PREFIX, WORD, WORD_SUFFIX = range(5)
_WORD_FEATURES = ("i word", "i-1 word", "i-2 word", "i+1 word", "i+2 word")
_SUFFIX_FEATURES = ("i-1 suffix", "i+1 suffix")
_START = ("-START-", "-START2-")
_END = ("-END-", "-END2-")


class Tagger:
    """Looks up the features of each distinct word only once. Row 0 of the weights is zero, for unknown features."""

    def __init__(self, parameters: dict[str, Any], tag_set: TagSet) -> None:
        classes = sorted(parameters["classes"])
        features = parameters["weights"]
        history = (*classes, *_START)
        self._weights = _dense_weights(features, classes)
        self._tag_ids = tag_set.ids_of(classes)
        self._fixed_tags = {word: classes.index(tag) for word, tag in parameters["tagdict"].items()}

        rows = defaultdict(int, zip(features, range(1, len(features) + 1), strict=True))
        self._bias = rows["bias"]
        self._history_rows = np.array(
            [
                [(rows[f"i-1 tag {a}"], rows[f"i-2 tag {b}"], rows[f"i tag+i-2 tag {a} {b}"]) for b in history]
                for a in history
            ],
            np.int32,
        )
        families = _families(features)
        self._suffixes, self._prefixes = families["i suffix"], families["i pref1"]
        word_features = (*_WORD_FEATURES, *(f"i-1 tag+i word {tag}" for tag in history))
        self._words, self._word_rows = _table([families[name] for name in word_features])
        self._word_suffixes, self._suffix_rows = _table([families[name] for name in _SUFFIX_FEATURES])
        self._edges = np.array(
            [(-1, 0, 0, self._words.get(edge, 0), self._word_suffixes.get(edge[-3:], 0)) for edge in _START + _END],
            np.int32,
        )
        self._types = Memo(self._describe, row_width=5)

    def tag(self, codes: np.ndarray, words: np.ndarray, sentence_ends: np.ndarray) -> np.ndarray:
        """The tag id of each (start, end) span in `words`. Sentence `s` ends before word `sentence_ends[s]`."""
        keys = self._types.keys(codes, words)
        tables = (self._edges, self._history_rows, self._word_rows, self._suffix_rows)
        return self._tag_ids[_tag(keys, sentence_ends, self._types.rows, *tables, self._bias, self._weights)]

    def _describe(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        fixed, suffixes, prefixes = self._fixed_tags.get, self._suffixes.get, self._prefixes.get
        known, known_suffixes = self._words.get, self._word_suffixes.get
        forms = list(map(_normalize, words))
        columns = [
            [fixed(word, -1) for word in words],
            [suffixes(word[-3:], 0) for word in words],
            [prefixes(word[:1], 0) for word in words],
            [known(form, 0) for form in forms],
            [known_suffixes(form[-3:], 0) for form in forms],
        ]
        return one_row_each(np.array(columns, np.int32).T)


def _normalize(word: str) -> str:
    """The form under which the perceptron knows a word."""
    if "-" in word and word[0] != "-":
        return "!HYPHEN"
    if word[:1].isdigit():
        return "!YEAR" if len(word) == 4 and word.isdigit() else "!DIGITS"
    return word.lower()


def _dense_weights(features: dict[str, dict[str, float]], classes: list[str]) -> np.ndarray:
    column = {tag: i for i, tag in enumerate(classes)}
    rows = np.repeat(np.arange(1, len(features) + 1), list(map(len, features.values())))
    columns = np.fromiter(map(column.__getitem__, chain.from_iterable(features.values())), np.int64)
    weights = np.zeros((len(features) + 1, len(classes)))
    weights[rows, columns] = np.fromiter(chain.from_iterable(map(dict.values, features.values())), np.float64)
    return weights


def _families(features: dict[str, Any]) -> dict[str, dict[str, int]]:
    """Weight rows by feature name and value: "i-1 word the" is found under ["i-1 word"]["the"]."""
    families: dict[str, dict[str, int]] = defaultdict(dict)
    for row, feature in enumerate(features, start=1):
        name, _, value = feature.rpartition(" ")
        families[name][value] = row
    return families


def _table(families: list[dict[str, int]]) -> tuple[dict[str, int], np.ndarray]:
    """Number the values that any of the families knows, and give each one its weight row in every family."""
    numbers = {value: i for i, value in enumerate(dict.fromkeys(chain.from_iterable(families)), start=1)}
    table = np.zeros((len(numbers) + 1, len(families)), np.int32)
    for column, family in enumerate(families):
        table[[numbers[value] for value in family], column] = list(family.values())
    return numbers, table


@njit(cache=True)
def _tag(
    keys: np.ndarray,
    sentence_ends: np.ndarray,
    types: np.ndarray,
    edges: np.ndarray,
    history_rows: np.ndarray,
    word_rows: np.ndarray,
    suffix_rows: np.ndarray,
    bias: int,
    weights: np.ndarray,
) -> np.ndarray:
    classes = weights.shape[1]
    tags = np.empty(len(keys), np.uint8)
    scores = np.empty(classes)
    # A sentence's words, with two markers before and two after. Gathering them first lets the cache misses overlap.
    context = np.empty((len(keys) + 4, 5), np.int32)
    start = 0
    for end in sentence_ends:
        length = end - start
        for column in range(5):
            context[0, column], context[1, column] = edges[0, column], edges[1, column]
            context[length + 2, column], context[length + 3, column] = edges[2, column], edges[3, column]
        for i in range(length):
            for column in range(5):
                context[i + 2, column] = types[keys[start + i], column]
        previous, before_previous = classes, classes + 1
        for i in range(2, length + 2):
            tag = context[i, FIXED_TAG]
            if tag < 0:
                r1, r2 = context[i, SUFFIX], context[i, PREFIX]
                r3 = history_rows[previous, before_previous, 0]
                r4 = history_rows[previous, before_previous, 1]
                r5 = history_rows[previous, before_previous, 2]
                r6, r7 = word_rows[context[i, WORD], 0], word_rows[context[i, WORD], 5 + previous]
                r8, r9 = word_rows[context[i - 1, WORD], 1], suffix_rows[context[i - 1, WORD_SUFFIX], 0]
                r10, r11 = word_rows[context[i - 2, WORD], 2], word_rows[context[i + 1, WORD], 3]
                r12, r13 = suffix_rows[context[i + 1, WORD_SUFFIX], 1], word_rows[context[i + 2, WORD], 4]
                # Add in float64 and in NLTK's order of features, since other rounding would break ties differently.
                for c in range(classes):
                    score = weights[bias, c] + weights[r1, c] + weights[r2, c] + weights[r3, c] + weights[r4, c]
                    score = score + weights[r5, c] + weights[r6, c] + weights[r7, c] + weights[r8, c] + weights[r9, c]
                    scores[c] = score + weights[r10, c] + weights[r11, c] + weights[r12, c] + weights[r13, c]
                best = -np.inf
                for c in range(classes):
                    if scores[c] >= best:  # ties go to the last label
                        tag, best = c, scores[c]
            tags[start + i - 2] = tag
            previous, before_previous = tag, previous
        start = end
    return tags
