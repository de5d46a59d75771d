"""A worker's job: turn a block of passages into a part, the tagged sentences that the merge then chooses from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

from set_lm.errors import UserError
from set_lm.text.chars import SPACE, char_class, join, to_codes
from set_lm.text.pieces import PieceSplitter
from set_lm.text.tags import WORD_START

from .documents import Passage
from .layout import detect_layout, paragraphs

if TYPE_CHECKING:
    from set_lm.text.tokenizer import SetTokenizer

KEPT, EMPTY, TOO_LONG = range(3)
MAX_SENTENCE_PIECES = 1024  # few words can still be very many pieces
_BATCH_CHARS = 250_000  # its arrays stay in the processor's cache


class BlockTagger:
    def __init__(self, tokenizer: "SetTokenizer", max_sentence_words: int) -> None:
        added = tokenizer.added_tokens_decoder.values()
        if extra := [token.content for token in added if not (token.special and token.content.startswith("["))]:
            raise UserError(f"The tokenizer has added tokens such as {extra[0]!r}, which a corpus cannot use.")
        if tokenizer.tagger != "nltk" or not tokenizer.has_tag_rows:
            raise UserError(
                "A corpus needs a tokenizer with NLTK's tagger and with unused vocabulary rows for its tags."
            )
        self._annotator = tokenizer.annotator
        self._pieces = PieceSplitter(tokenizer.backend_tokenizer)
        self._continues_word = np.zeros(len(tokenizer), np.bool_)
        self._continues_word[[row for token, row in tokenizer.get_vocab().items() if token.startswith("##")]] = True
        self._token_type = np.uint16 if len(tokenizer) <= 1 << 16 else np.uint32
        self._max_words = max_sentence_words
        self.tag([Passage("Load the compiled loops. Workers inherit them, Dr. Who.", "paragraphs")])

    def tag(self, passages: Iterable[Passage]) -> dict[str, np.ndarray]:
        """`documents` counts from 1 at the block's first new document; 0 goes on with the block before."""
        counts: Counter[str] = Counter()
        batches = [self._tag_batch(*batch, counts) for batch in _batches(passages, counts)]
        part = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        return part | {f"count.{name}": np.array([count], np.int64) for name, count in counts.items()}

    def _tag_batch(self, texts: list[str], documents: list[int], counts: Counter[str]) -> dict[str, np.ndarray]:
        text, spans = join(texts)
        annotation = self._annotator.annotate(text, spans)
        ids, offsets = self._pieces.split(text)
        words = annotation.words_at(offsets)
        tags = annotation.word_tags[words]
        # A masked word is hidden whole, so "gon" and "##na" count as one although NLTK parts them.
        tags |= ((np.diff(words, prepend=-2) != 0) & ~self._continues_word[ids]) * np.uint8(WORD_START)

        bounds = np.append(np.searchsorted(offsets, annotation.sentences[:, 0]), len(ids))
        lengths = np.diff(bounds)
        word_counts, has_capital = _measure(to_codes(text), annotation.sentences)
        fates = np.full(len(lengths), KEPT, np.uint8)
        fates[(word_counts > self._max_words) | (lengths > MAX_SENTENCE_PIECES)] = TOO_LONG
        fates[lengths == 0] = EMPTY
        counts.update(words=int(word_counts.sum()), without_capitals=int((~has_capital).sum()))
        is_stored = np.repeat(fates == KEPT, lengths)
        return {
            "tokens": ids[is_stored].astype(self._token_type),
            "tags": tags[is_stored],
            "lengths": (lengths * (fates == KEPT)).astype(np.uint16),
            "words": np.minimum(word_counts, MAX_SENTENCE_PIECES).astype(np.uint16),
            "fates": fates,
            "documents": np.array(documents, np.uint32)[annotation.sentence_texts],
            "digests": _digests(ids, bounds),
        }


def _batches(passages: Iterable[Passage], counts: Counter[str]) -> Iterator[tuple[list[str], list[int]]]:
    """Paragraphs, and the number of each one's document."""
    texts: list[str] = []
    documents: list[int] = []
    size = 0
    for passage in passages:
        counts["documents"] += passage.starts_document
        counts["boilerplate_chars"] += passage.boilerplate_chars
        for paragraph in paragraphs(passage.text, passage.layout or detect_layout(passage.text)):
            texts.append(paragraph)
            size += len(paragraph)
            if size >= _BATCH_CHARS:
                yield texts, documents + [counts["documents"]] * (len(texts) - len(documents))
                texts, documents, size = [], [], 0
        documents += [counts["documents"]] * (len(texts) - len(documents))
    yield texts, documents


@njit(cache=True)
def _measure(codes: np.ndarray, sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence's number of words between spaces, and whether it has a capital letter."""
    words, has_capital = np.empty(len(sentences), np.int32), np.empty(len(sentences), np.bool_)
    for s in range(len(sentences)):
        count, capitals, after_space = 0, False, True
        for code in codes[sentences[s, 0] : sentences[s, 1]]:
            is_space = char_class(code) == SPACE
            count += after_space & ~is_space
            capitals |= (code >= 65) & (code <= 90)
            after_space = is_space
        words[s], has_capital[s] = count, capitals
    return words, has_capital


@njit(cache=True)
def _digests(ids: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """96 bits for each sentence. Two sentences are duplicates when the model would see the same tokens."""
    digests = np.empty((len(bounds) - 1, 3), np.uint32)
    half = np.uint64(32)
    for s in range(len(digests)):
        a, b = np.uint64(0x243F6A8885A308D3), np.uint64(0x13198A2E03707344)
        for i in range(bounds[s], bounds[s + 1] + 2):
            token = np.uint64(ids[i] + 1 if i < bounds[s + 1] else 0)  # two more rounds mix in the last token
            a = (a ^ (a >> half) ^ token) * np.uint64(0xBF58476D1CE4E5B9)
            b = (b ^ (b >> np.uint64(29))) * np.uint64(0x94D049BB133111EB) + token
        digests[s, 0], digests[s, 1], digests[s, 2] = a >> half, a, b >> half
    return digests
