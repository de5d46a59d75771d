"""NLTK's word splitting, made fast by asking NLTK only once for each shape of text.

NLTK's rules look at one whitespace-separated chunk at a time, plus the spaces around it, and they do not look inside
most runs of letters or digits. So `Barcelona,` and `Madrid,` share the shape `x,`, and one answer serves both.
"""

import numpy as np

from .chars import DIGIT, LETTER, SPACE, char_class, char_table, is_in, to_codes
from .memo import Memo
from .nltk_splitters import nltk_splitters
from .numba_cache import njit

# NLTK rewrites a double quote as one of these two words. They are appended to the text, so that a span can spell them.
QUOTE_WORDS = "``''"
_AS_WRITTEN, _OPENING_QUOTE, _CLOSING_QUOTE = range(3)
# A longer shape stays one word. NLTK gives up after five seconds, so its answer would vary with the CPU's load.
MAX_SHAPE = 4096

_X, _ZERO, _APOSTROPHE, _T = map(ord, "x0't")
_CLOSERS = char_table("])}>\"'»")
_CONTRACTIONS = to_codes("cannotgimme gonna gotta lemme wanna ").reshape(-1, 6)
_CONTRACTION_STARTS = char_table("cCgGlLwW")


class WordSplitter:
    def __init__(self) -> None:
        self._tokenize = nltk_splitters().destructive.NLTKWordTokenizer().tokenize
        self._shapes = Memo(self._split_shapes, row_width=3)

    def split(self, codes: np.ndarray, sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Split each (start, end) sentence of `codes`, which must end with `QUOTE_WORDS`.

        Returns each word's span in the text, the span that spells it for the tagger, and where each sentence ends.
        """
        chunks, chunk_ends, shapes, shape_spans, origins = _shape_chunks(codes, sentences)
        keys = self._shapes.keys(shapes, shape_spans)
        answers = (keys, self._shapes.row_offsets, self._shapes.rows)
        return _replay(chunks, chunk_ends, shape_spans, origins, *answers, len(codes) - len(QUOTE_WORDS))

    def _split_shapes(self, shapes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        answers = [self._split_shape(shape) for shape in shapes]
        return np.array([word for words in answers for word in words], np.int32), np.array(list(map(len, answers)))

    def _split_shape(self, shape: str) -> list[tuple[int, int, int]]:
        """The (start, end, spelling) of each word. A space at either end stands for more of the sentence."""
        before, after = ("x" if char_class(ord(char)) == SPACE else "" for char in (shape[0], shape[-1]))
        if len(shape) > MAX_SHAPE:
            return [(len(before), len(shape) - len(after), _AS_WRITTEN)]
        words = self._tokenize(before + shape + after)
        spans, end = [], 0
        for word in words[len(before) : len(words) - len(after)]:
            start = end
            while shape[start].isspace():
                start += 1
            if shape.startswith(word, start):
                end, spelling = start + len(word), _AS_WRITTEN
            else:
                end = start + (1 if shape[start] == '"' else 2)
                spelling = _OPENING_QUOTE if word == "``" else _CLOSING_QUOTE
            spans.append((start, end, spelling))
        return spans


@njit(cache=True, inline="always")
def _may_be_contraction(codes: np.ndarray, start: int, end: int) -> bool:
    """Whether the letters could spell a word that NLTK cuts in two, such as "cannot". Non-ASCII letters match any."""
    if not (5 <= end - start <= 6 and is_in(codes[start], _CONTRACTION_STARTS)):
        return False
    for word in range(len(_CONTRACTIONS)):
        k = 0
        while k < end - start and (codes[start + k] > 127 or codes[start + k] | 32 == _CONTRACTIONS[word, k]):
            k += 1
        if k == end - start:
            return True
    return False


@njit(cache=True, inline="always")
def _write_shape(codes: np.ndarray, start: int, end: int, shapes: np.ndarray, origins: np.ndarray, used: int) -> int:
    """Append the shape of `codes[start:end]`, and where in the text each of its characters came from."""
    i = start
    while i < end:
        kind, run_end = char_class(codes[i]), i + 1
        stand_in = 0
        if kind in (LETTER, DIGIT):
            while run_end < end and char_class(codes[run_end]) == kind:
                run_end += 1
            # NLTK looks at short runs beside an apostrophe (d'ye, more'n, 'twas, 'll), and at any word before 't.
            before_quote = run_end < end and codes[run_end] == _APOSTROPHE
            is_short = run_end - i <= 4 and (before_quote or (i > start and codes[i - 1] == _APOSTROPHE))
            in_clitic = is_short or (before_quote and run_end + 1 < end and codes[run_end + 1] | 32 == _T)
            if kind == DIGIT:
                stand_in = _ZERO
            elif not (in_clitic or _may_be_contraction(codes, i, run_end)):
                stand_in = _X
        for k in range(i, i + 1 if stand_in else run_end):
            shapes[used], origins[used] = stand_in or codes[k], k
            used += 1
        i = run_end
    origins[used] = end
    return used


@njit(cache=True)
def _shape_chunks(
    codes: np.ndarray, sentences: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Cut sentences into (start, end, shape number) chunks. A chunk of plain letters needs no shape and gets -1."""
    chunks = np.empty((len(codes), 3), np.int32)
    chunk_ends = np.empty(len(sentences), np.int32)
    shape_spans = np.empty((len(codes), 2), np.int32)
    shapes, origins = np.zeros(2 * len(codes) + 2, np.int32), np.empty(2 * len(codes) + 2, np.int32)
    chunk_count = shape_count = used = 0
    for s in range(len(sentences)):
        first, last = sentences[s, 0], sentences[s, 1]
        # NLTK splits off a full stop if only closing marks and spaces follow, so the last chunk must include them.
        tail = last
        while tail > first and (is_in(codes[tail - 1], _CLOSERS) or char_class(codes[tail - 1]) == SPACE):
            tail -= 1
        i = first
        while i < last:
            if char_class(codes[i]) == SPACE:
                i += 1
                continue
            start = i
            while i < last and char_class(codes[i]) == LETTER:
                i += 1
            letters_end = i
            while i < last and char_class(codes[i]) != SPACE:
                i += 1
            if i >= tail:
                i = last
            shape = -1
            if i > letters_end or _may_be_contraction(codes, start, i):
                shape, shape_count = shape_count, shape_count + 1
                shape_spans[shape, 0] = used
                used = _write_shape(codes, max(start - 1, first), min(i + 1, last), shapes, origins, used)
                shape_spans[shape, 1] = used
                used += 1
            chunks[chunk_count, 0], chunks[chunk_count, 1], chunks[chunk_count, 2] = start, i, shape
            chunk_count += 1
        chunk_ends[s] = chunk_count
    return chunks[:chunk_count], chunk_ends, shapes[:used], shape_spans[:shape_count], origins


@njit(cache=True)
def _replay(
    chunks: np.ndarray,
    chunk_ends: np.ndarray,
    shape_spans: np.ndarray,
    origins: np.ndarray,
    keys: np.ndarray,
    row_offsets: np.ndarray,
    rows: np.ndarray,
    quote_words: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = len(chunks) - len(keys)
    for key in keys:
        count += row_offsets[key + 1] - row_offsets[key]
    spans, spellings = np.empty((count, 2), np.int32), np.empty((count, 2), np.int32)
    sentence_ends = np.empty(len(chunk_ends), np.int32)
    word = chunk = 0
    for s in range(len(chunk_ends)):
        while chunk < chunk_ends[s]:
            shape = chunks[chunk, 2]
            if shape < 0:
                spans[word, 0] = spellings[word, 0] = chunks[chunk, 0]
                spans[word, 1] = spellings[word, 1] = chunks[chunk, 1]
                word += 1
            else:
                for row in range(row_offsets[keys[shape]], row_offsets[keys[shape] + 1]):
                    spans[word, 0] = spellings[word, 0] = origins[shape_spans[shape, 0] + rows[row, 0]]
                    spans[word, 1] = spellings[word, 1] = origins[shape_spans[shape, 0] + rows[row, 1]]
                    if rows[row, 2] != _AS_WRITTEN:
                        spellings[word, 0] = quote_words + (0 if rows[row, 2] == _OPENING_QUOTE else 2)
                        spellings[word, 1] = spellings[word, 0] + 2
                    word += 1
            chunk += 1
        sentence_ends[s] = word
    return spans, spellings, sentence_ends
