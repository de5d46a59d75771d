"""A tokenizer's pieces for whole corpora. `tokenizers` splits each distinct run of characters only once.

A run is a stretch of text whose pieces do not depend on its neighbours. Where runs end follows from the tokenizer's
rules. For rules that we do not know, a run is a whole text, which is slower and gives the same result.
"""

import json
import string
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from .bert_rules import splits_like_bert
from .chars import DIGIT, LETTER, SPACE, char_class, char_table, is_in, join, to_codes, without_surrogates
from .memo import Memo
from .numba_cache import njit

_MARKS = string.punctuation + "–—‘’“”"
_IS_MARK, _IS_ASCII_LETTER = char_table(_MARKS), char_table(string.ascii_letters)
_BERT_SPACES = char_table(" \t\n\r")
_BERT_BREAKS = char_table(" \t\n\r" + _MARKS)  # BERT always splits at these
# These normalizers change a character without looking past a space.
_LOCAL_NORMALIZERS = ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "Precompiled", "BertNormalizer")


def _steps(part: dict[str, Any] | None, members: str) -> list[dict[str, Any]]:
    """The normalizers or pre-tokenizers in a part of `tokenizer.json`, which may have none, one or a sequence."""
    return [] if part is None else part.get(members, [part])


def _is_local(normalizer: dict[str, Any]) -> bool:
    squeezes_spaces = normalizer.get("pattern") == {"Regex": " {2,}"}
    strips_only_the_end = normalizer.get("strip_left") is False
    return normalizer["type"] in _LOCAL_NORMALIZERS or squeezes_spaces or strips_only_the_end


def _splits_at_spaces(splitter: dict[str, Any]) -> bool:
    always = splitter["type"] in ("Whitespace", "WhitespaceSplit", "BertPreTokenizer")
    return always or bool(splitter.get("split") or splitter.get("use_regex"))  # those of Metaspace and of ByteLevel


class PieceSplitter:
    """A special token's name in a text is ordinary text here."""

    def __init__(self, backend: Tokenizer) -> None:
        saved = backend.to_str()
        self._backend, rules = Tokenizer.from_str(saved), json.loads(saved)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.post_processor = None
        self._backend.encode_special_tokens = True
        self._runs = Memo(self._split_runs, row_width=2)

        normalizers = _steps(rules["normalizer"], "normalizers")
        splitters = _steps(rules["pre_tokenizer"], "pretokenizers")
        has_added_words = not all(token["special"] for token in rules["added_tokens"])  # they may span any cut
        is_local = not has_added_words and all(map(_is_local, normalizers))
        self.is_byte_level = any(step["type"] == "ByteLevel" for step in splitters)
        self._is_bert = is_local and splits_like_bert(rules)
        self._cuts_at_spaces = is_local and bool(splitters) and _splits_at_spaces(splitters[0])
        # Byte-level BPE also separates letters from the marks after them, unless each run would be given a space.
        self._cuts_at_marks = self._cuts_at_spaces and splitters[0].get("add_prefix_space") is False
        self._has_prefix = None
        if prefix := rules["model"].get("continuing_subword_prefix"):
            vocabulary = backend.get_vocab()
            self._has_prefix = np.zeros(max(vocabulary.values()) + 1, np.bool_)
            self._has_prefix[[row for piece, row in vocabulary.items() if piece.startswith(prefix)]] = True

    def split(self, text: str, texts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The id of each piece, and the offset of the first character from its start on that is not a space.

        Each (start, end) span in `texts` is split as a text of its own. `chars.join` makes both arguments from a list.
        """
        codes = to_codes(text)
        if self._is_bert:
            runs = _bert_runs(codes)
        else:
            texts = np.array([[0, len(text)]], np.int32) if texts is None else texts
            runs = _runs_with_spaces(codes, texts, self._cuts_at_marks) if self._cuts_at_spaces else texts
        keys = self._runs.keys(codes, runs)
        ids, offsets = _replay(runs, keys, self._runs.row_offsets, self._runs.rows)
        return ids, offsets if self._is_bert else _past_spaces(codes, offsets, runs)

    def continues_word(self, codes: np.ndarray, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Whether each piece starts inside a word. WordPiece says so with `##`; for the others, the text does."""
        return _is_between_letters(codes, offsets) if self._has_prefix is None else self._has_prefix[ids]

    def _split_runs(self, runs: list[str]) -> tuple[np.ndarray, np.ndarray]:
        if self._is_bert:  # BERT ignores the line breaks between the runs, and one text is encoded faster than many
            text, spans = join(runs)
            encoding = self._backend.encode(without_surrogates(text))
            starts = np.array([start for start, _ in encoding.offsets], np.int32)
            piece_runs = np.searchsorted(spans[:, 0], starts, side="right") - 1
            starts -= spans[piece_runs, 0]
        else:
            encoding = self._backend.encode(list(map(without_surrogates, runs)), is_pretokenized=True)
            starts = np.array([start for start, _ in encoding.offsets], np.int32)
            piece_runs = np.array(encoding.word_ids, np.int64)
        rows = np.stack([np.array(encoding.ids, np.int32), starts], axis=1)
        return rows, np.bincount(piece_runs, minlength=len(runs))


@njit(cache=True)
def _bert_runs(codes: np.ndarray) -> np.ndarray:
    """The (start, end) of each punctuation mark, and of each run of other characters up to a mark or a space."""
    runs = np.empty((len(codes), 2), np.int32)
    count = i = 0
    while i < len(codes):
        start = i
        i += 1
        if is_in(codes[start], _BERT_SPACES):
            continue
        if not is_in(codes[start], _BERT_BREAKS):
            while i < len(codes) and not is_in(codes[i], _BERT_BREAKS):
                i += 1
        runs[count, 0], runs[count, 1] = start, i
        count += 1
    return runs[:count]


@njit(cache=True)
def _runs_with_spaces(codes: np.ndarray, texts: np.ndarray, cuts_at_marks: bool) -> np.ndarray:
    """The (start, end) of each word, together with the spaces before it.

    A run ends only after a letter, a digit or a mark, since a normalizer may drop other characters or make them spaces.
    """
    runs = np.empty((len(codes) + len(texts), 2), np.int32)
    count = 0
    for text in range(len(texts)):
        start, end = texts[text, 0], texts[text, 1]
        for i in range(start + 1, end):
            before = codes[i - 1]
            if codes[i] == 32:
                is_cut = char_class(before) in (LETTER, DIGIT) or is_in(before, _IS_MARK)
            else:
                is_cut = cuts_at_marks and is_in(codes[i], _IS_MARK) and is_in(before, _IS_ASCII_LETTER)
            if is_cut:
                runs[count, 0], runs[count, 1] = start, i
                count, start = count + 1, i
        runs[count, 0], runs[count, 1] = start, end
        count += 1
    return runs[:count]


@njit(cache=True)
def _past_spaces(codes: np.ndarray, offsets: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Move each of the rising `offsets` past the spaces that it points at, but not out of its run."""
    run = reached = 0
    for piece in range(len(offsets)):
        while run + 1 < len(runs) and runs[run + 1, 0] <= offsets[piece]:
            run += 1
        reached = max(reached, offsets[piece])  # so that many spaces in a row are passed only once
        while reached + 1 < runs[run, 1] and char_class(codes[reached]) == SPACE:
            reached += 1
        offsets[piece] = reached
    return offsets


@njit(cache=True)
def _is_between_letters(codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    found = np.empty(len(offsets), np.bool_)
    for piece, offset in enumerate(offsets):
        found[piece] = offset > 0 and char_class(codes[offset]) == LETTER and char_class(codes[offset - 1]) == LETTER
    return found


@njit(cache=True)
def _replay(
    runs: np.ndarray, keys: np.ndarray, row_offsets: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count = 0
    for key in keys:
        count += row_offsets[key + 1] - row_offsets[key]
    ids, offsets = np.empty(count, np.int32), np.empty(count, np.int32)
    piece = 0
    for i in range(len(keys)):
        for row in range(row_offsets[keys[i]], row_offsets[keys[i] + 1]):
            ids[piece], offsets[piece] = rows[row, 0], runs[i, 0] + rows[row, 1]
            piece += 1
    return ids, offsets
