"""Sentence pairs for next-sentence prediction. Pair n depends only on the seed and n, so no order is stored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from set_lm.corpus.shards import Corpus, Shard
from set_lm.errors import UserError
from set_lm.text.randomness import mix, shuffled

MIN_PAIRS = 4
IS_NEXT, IS_RANDOM = 0, 1  # BERT's labels
# A sentence is described by four numbers: its shard, the index of its first token there, its length and its document.
SHARD, START, LENGTH, DOCUMENT = range(4)


@dataclass(frozen=True)
class Pairs:
    sentences: np.ndarray  # (pairs, 2, 4)
    labels: np.ndarray  # (pairs,)
    keys: np.ndarray  # (pairs,): the random key that decides each pair's masks
    special_tokens: int

    @property
    def lengths(self) -> np.ndarray:
        return self.sentences[:, :, LENGTH].sum(1) + self.special_tokens


class PairSampler:
    """In each epoch, every sentence that has a successor starts one pair, in a new order and with a new partner."""

    def __init__(self, corpus: Corpus, split: str, seed: int, max_length: int, special_tokens: int = 3) -> None:
        """`special_tokens` is how many the tokenizer adds to a pair. BERT's adds three."""
        self._shards, self._split, self._seed = corpus.shards, split, seed
        self._special_tokens, self._room = special_tokens, max_length - special_tokens
        self._shard_starts = np.cumsum([0, *(len(getattr(shard, split)) for shard in corpus.shards)])
        self.size = int(self._shard_starts[-1])
        if self.size < MIN_PAIRS:
            raise UserError(
                f"{corpus.folder} has {self.size} {split} pairs of neighbouring sentences, and {MIN_PAIRS} are needed. "
                "Prepare more text, in documents of several sentences."
            )

    def draw(self, first: int, count: int) -> Pairs:
        """Choose `count` pairs from number `first` on, cut to the maximum length. No tokens are read yet."""
        keys, labels, choices = _choose(self._seed, first, count, self.size)
        firsts, is_random = self._locate(choices[:, 0], 0), labels == IS_RANDOM
        # A random partner is some other sentence's true successor, so it looks like any true second sentence.
        seconds = self._locate(np.where(is_random, choices[:, 1], choices[:, 0]), 1)
        # A random partner from the same document is replaced by one from far away.
        is_near = is_random & (firsts[:, DOCUMENT] == seconds[:, DOCUMENT])
        seconds[is_near] = self._locate(choices[is_near, 2], 1)
        # If the pair is too long, the longer sentence is cut first.
        firsts[:, LENGTH] = np.minimum(firsts[:, LENGTH], np.maximum(self._room - seconds[:, LENGTH], self._room // 2))
        seconds[:, LENGTH] = np.minimum(seconds[:, LENGTH], self._room - firsts[:, LENGTH])
        return Pairs(np.stack([firsts, seconds], axis=1), labels, keys, self._special_tokens)

    def draw_passages(self, numbers: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """The sentences of the passages with these `numbers`, and the random key that decides each passage's masks.

        A passage starts at a random pair and takes the first sentence of each pair from there on, until it has `length`
        tokens. So it stays within the split, and goes on into the next document where one ends.
        """
        keys = np.array([mix(mix(self._seed, 1), number) for number in numbers.tolist()])
        passages = []
        for key in keys.tolist():
            sentences = self._locate((key % self.size + np.arange(length)) % self.size, 0)  # none of them is empty
            room_left = length - (np.cumsum(sentences[:, LENGTH]) - sentences[:, LENGTH])
            sentences[:, LENGTH] = np.minimum(sentences[:, LENGTH], room_left)
            passages.append(sentences[room_left > 0])
        return np.concatenate(passages), keys

    def read(self, sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read and concatenate the tokens and tag bytes of `sentences`, which has the shape (sentences, 4)."""
        ends = np.cumsum(sentences[:, LENGTH])
        tokens, tags = np.empty(ends[-1], np.int32), np.empty(ends[-1], self._shards[0].tags.dtype)
        for shard, rows in self._by_shard(sentences[:, SHARD]):
            _copy(shard.tokens, shard.tags, sentences, rows, ends, tokens, tags)
        return tokens, tags

    def _by_shard(self, numbers: np.ndarray) -> Iterator[tuple[Shard, np.ndarray]]:
        order, start = np.argsort(numbers.astype(np.uint32), kind="stable"), 0
        for number, count in enumerate(np.bincount(numbers).tolist()):
            if count:
                yield self._shards[number], order[start : start + count]
                start += count

    def _locate(self, pairs: np.ndarray, side: int) -> np.ndarray:
        """Describe the first (`side` 0) or the second (`side` 1) sentence of each pair of neighbours."""
        found = np.empty((len(pairs), 4), np.int64)
        found[:, SHARD] = np.searchsorted(self._shard_starts, pairs, side="right") - 1
        places = pairs - self._shard_starts[found[:, SHARD]]
        for shard, rows in self._by_shard(found[:, SHARD]):
            _describe(getattr(shard, self._split), shard.bounds, shard.documents, places, side, rows, found)
        return found


@njit(cache=True)
def _choose(seed: int, first: int, count: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each example, return its key, its label, and the numbers of its own pair, a random one and a distant one."""
    keys, labels, choices = np.empty(count, np.int64), np.empty(count, np.int64), np.empty((count, 3), np.int64)
    for i in range(count):
        epoch, place = divmod(first + i, size)
        epoch_key = mix(mix(seed, 0), epoch)
        own = shuffled(place, size, mix(epoch_key, 0))
        key = mix(mix(epoch_key, 1), own)
        keys[i], labels[i] = mix(key, 0), (first + i) % 2
        choices[i, 0], choices[i, 1] = own, mix(key, 1) % size
        choices[i, 2] = (own + size // 4 + mix(key, 2) % (size // 2)) % size
    return keys, labels, choices


@njit(cache=True)
def _describe(
    first_sentences: np.ndarray,
    offsets: np.ndarray,
    documents: np.ndarray,
    places: np.ndarray,
    side: int,
    rows: np.ndarray,
    found: np.ndarray,
) -> None:
    for row in rows:
        sentence = first_sentences[places[row]] + side
        found[row, START], found[row, LENGTH] = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
        found[row, DOCUMENT] = documents[sentence]


@njit(cache=True)
def _copy(
    shard_tokens: np.ndarray,
    shard_tags: np.ndarray,
    sentences: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    tokens: np.ndarray,
    tags: np.ndarray,
) -> None:
    for row in rows:
        start, length = sentences[row, START], sentences[row, LENGTH]
        for i in range(length):
            tokens[ends[row] - length + i] = shard_tokens[start + i]
            tags[ends[row] - length + i] = shard_tags[start + i]
