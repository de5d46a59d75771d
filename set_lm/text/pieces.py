"""BERT's word pieces for whole corpora. `tokenizers` splits each distinct run of characters only once."""

import string

import numpy as np
from tokenizers import Tokenizer

from .chars import char_table, is_in, join, to_codes, without_surrogates
from .memo import Memo
from .numba_cache import njit

# BERT always splits at these. Cutting at brackets also keeps "[SEP]" in a text from becoming a special token.
_SPACES = char_table(" \t\n\r")
_BREAKS = char_table(" \t\n\r" + string.punctuation + "–—‘’“”")


class PieceSplitter:
    def __init__(self, wordpiece: Tokenizer) -> None:
        self._wordpiece = Tokenizer.from_str(wordpiece.to_str())
        self._wordpiece.no_truncation()
        self._wordpiece.no_padding()
        self._wordpiece.post_processor = None
        self._runs = Memo(self._split_runs, row_width=2)

    def split(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The id of each piece of `text`, and the offset of its first character."""
        codes = to_codes(text)
        runs = _runs(codes)
        keys = self._runs.keys(codes, runs)
        return _replay(runs, keys, self._runs.row_offsets, self._runs.rows)

    def _split_runs(self, runs: list[str]) -> tuple[np.ndarray, np.ndarray]:
        text, spans = join(runs)
        encoding = self._wordpiece.encode(without_surrogates(text))
        starts = np.array([start for start, _ in encoding.offsets], np.int32)
        piece_runs = np.searchsorted(spans[:, 0], starts, side="right") - 1
        rows = np.stack([np.array(encoding.ids, np.int32), starts - spans[piece_runs, 0]], axis=1)
        return rows, np.bincount(piece_runs, minlength=len(runs))


@njit(cache=True)
def _runs(codes: np.ndarray) -> np.ndarray:
    """The (start, end) of each punctuation mark, and of each run of other characters up to a mark or a space."""
    runs = np.empty((len(codes), 2), np.int32)
    count = i = 0
    while i < len(codes):
        start = i
        i += 1
        if is_in(codes[start], _SPACES):
            continue
        if not is_in(codes[start], _BREAKS):
            while i < len(codes) and not is_in(codes[i], _BREAKS):
                i += 1
        runs[count, 0], runs[count, 1] = start, i
        count += 1
    return runs[:count]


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
