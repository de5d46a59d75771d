"""A worker's job: turn a block of passages into a tagged block, the sentences that the merge then chooses from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

from set_lm.errors import UserError
from set_lm.text.annotator import GRAMMAR_IDS
from set_lm.text.chars import SPACE, char_class, join, to_codes
from set_lm.text.pieces import PieceSplitter
from set_lm.text.tagged_text import TaggedText, untagged
from set_lm.text.tags import WORD_START, packed

from .documents import Passage
from .layout import detect_layout, paragraphs

if TYPE_CHECKING:
    from set_lm.text.tokenizer import SetTokenizer

# The array that says of each sentence whether it is kept, or why it is dropped. Blocks on disk have it under this key.
OUTCOMES = "fates"
KEPT, EMPTY, TOO_LONG = range(3)
MAX_SENTENCE_PIECES = 1024  # a sentence of few words can still have very many pieces
_BATCH_CHARS = 250_000  # so that a batch's arrays fit in the processor's cache


def block_count(block: dict[str, np.ndarray], name: str) -> int:
    """One of the totals that a tagged block records, such as its number of documents."""
    return int(block.get(f"count.{name}", [0])[0])


class BlockTagger:
    def __init__(self, tokenizer: "SetTokenizer", max_sentence_words: int) -> None:
        if tokenizer.mask_token is None:
            raise UserError("The tokenizer has no mask token, which pretraining needs. Choose another --tokenizer.")
        self._annotator = tokenizer.make_annotator(dependencies=False)  # shards hold no dependency labels
        self._pieces = PieceSplitter(tokenizer.backend_tokenizer)
        self._token_type = np.uint16 if len(tokenizer) <= 1 << 16 else np.uint32
        self._max_words = max_sentence_words
        # Load the compiled loops now, so that forked workers inherit them.
        self.tag([Passage(untagged("This runs every loop. It has an abbreviation, Dr. Who."), "paragraphs")])

    def tag(self, passages: Iterable[Passage]) -> dict[str, np.ndarray]:
        """The arrays of a tagged block. Its documents count from 1, and 0 continues one from the block before."""
        counts: Counter[str] = Counter()
        batches = [self._tag_batch(*batch, counts) for batch in _batches(passages, counts)]
        block = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        return block | {f"count.{name}": np.array([count], np.int64) for name, count in counts.items()}

    def _tag_batch(self, texts: list[str], documents: list[int], counts: Counter[str]) -> dict[str, np.ndarray]:
        text, spans = join(texts)
        annotation = self._annotator.annotate(text, spans)
        ids, offsets = self._pieces.split(text, spans)
        codes = to_codes(text)
        words = annotation.words_at(offsets)
        tags = packed(annotation.tags[GRAMMAR_IDS][words])
        # A masked word is hidden whole, so "gon" and "##na" count as one although NLTK splits them.
        starts_word = (np.diff(words, prepend=-2) != 0) & ~self._pieces.continues_word(codes, ids, offsets)
        tags |= starts_word * np.uint8(WORD_START)

        sentence_offsets = np.append(np.searchsorted(offsets, annotation.sentences[:, 0]), len(ids))
        lengths = np.diff(sentence_offsets)
        word_counts, has_capital = _measure(codes, annotation.sentences)
        outcomes = np.full(len(lengths), KEPT, np.uint8)
        outcomes[(word_counts > self._max_words) | (lengths > MAX_SENTENCE_PIECES)] = TOO_LONG
        outcomes[lengths == 0] = EMPTY
        counts.update(words=int(word_counts.sum()), without_capitals=int((~has_capital).sum()))
        is_stored = np.repeat(outcomes == KEPT, lengths)
        if self._pieces.is_byte_level:  # the same sentence has other ids after a space than at the start of a paragraph
            digests = _digests(codes, *annotation.sentences.T)
        else:
            digests = _digests(ids, sentence_offsets[:-1], sentence_offsets[1:])
        return {
            "tokens": ids[is_stored].astype(self._token_type),
            "tags": tags[is_stored],
            "lengths": (lengths * (outcomes == KEPT)).astype(np.uint16),
            "words": np.minimum(word_counts, MAX_SENTENCE_PIECES).astype(np.uint16),
            OUTCOMES: outcomes,
            "documents": np.array(documents, np.uint32)[annotation.sentence_texts],
            "digests": digests,
        }


def _paragraphs(passage: Passage) -> list[str]:
    if isinstance(passage.text, TaggedText):  # it is one sentence already
        return [passage.text]
    return paragraphs(passage.text, passage.layout or detect_layout(passage.text))


def _batches(passages: Iterable[Passage], counts: Counter[str]) -> Iterator[tuple[list[str], list[int]]]:
    """Batches of paragraphs, with the number of each paragraph's document."""
    texts: list[str] = []
    documents: list[int] = []
    size = 0
    for passage in passages:
        counts["documents"] += passage.starts_document
        counts["boilerplate_chars"] += passage.boilerplate_chars
        for paragraph in _paragraphs(passage):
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
def _digests(ids: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A 96-bit hash of each sentence. `ids` are its tokens or its characters, and equal ones make a duplicate."""
    digests = np.empty((len(starts), 3), np.uint32)
    half = np.uint64(32)
    for s in range(len(digests)):
        a, b = np.uint64(0x243F6A8885A308D3), np.uint64(0x13198A2E03707344)
        for i in range(starts[s], ends[s] + 2):
            token = np.uint64(ids[i] + 1 if i < ends[s] else 0)  # two more rounds mix in the last token
            a = (a ^ (a >> half) ^ token) * np.uint64(0xBF58476D1CE4E5B9)
            b = (b ^ (b >> np.uint64(29))) * np.uint64(0x94D049BB133111EB) + token
        digests[s, 0], digests[s, 1], digests[s, 2] = a >> half, a, b >> half
    return digests
