"""The merge's first pass: find the sentences to keep, which are the first of each set of duplicates."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numba import njit

from set_lm.progress import Meter

from .shards import map_arrays
from .tagging import KEPT, OUTCOMES, block_count


@dataclass(frozen=True)
class KeptBlock:
    """A tagged block, the sentences that are kept of it, and what writing it must know about the blocks before it."""

    path: Path
    source: int
    kept_bits: np.ndarray
    tokens: int
    documents_before: int
    pairs_before: int
    last_kept_document: int  # of the blocks before

    def load(self) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """Its arrays, a mask of the kept sentences, their documents, and those of them that start a pair.

        Two kept sentences are a pair if they were neighbours in one document.
        """
        arrays = map_arrays(self.path)
        kept = np.unpackbits(self.kept_bits, count=len(arrays[OUTCOMES])).view(np.bool_)
        documents = arrays["documents"][kept].astype(np.int64) + self.documents_before - 1
        pair_starts = np.flatnonzero((np.diff(np.flatnonzero(kept)) == 1) & (np.diff(documents) == 0))
        return arrays, kept, documents, pair_starts


def deduplicate(paths: list[list[Path]]) -> tuple[list[KeptBlock], np.ndarray]:
    """Go through each source's tagged blocks. Returns them in order, and each document's number of sentence pairs."""
    ordered = [(source, path) for source, source_paths in enumerate(paths) for path in source_paths]
    mapped = (map_arrays(path) for _, path in ordered)
    sizes = [(len(arrays[OUTCOMES]), block_count(arrays, "documents")) for arrays in mapped]
    seen, pairs = SeenSentences(sum(size[0] for size in sizes)), np.zeros(sum(size[1] for size in sizes), np.int64)
    blocks: list[KeptBlock] = []
    documents_before, pairs_before, last_kept_document = 0, 0, -1
    with Meter("Dropping duplicates", len(ordered)) as meter:
        for source, path in ordered:
            arrays = map_arrays(path)
            kept = arrays[OUTCOMES] == KEPT
            kept[kept] = seen.add(arrays["digests"][kept])
            tokens = int(arrays["lengths"][kept].sum())
            block = KeptBlock(
                path, source, np.packbits(kept), tokens, documents_before, pairs_before, last_kept_document
            )
            blocks.append(block)
            _, _, documents, pair_starts = block.load()
            np.add.at(pairs, documents[pair_starts], 1)
            documents_before += block_count(arrays, "documents")
            pairs_before += len(pair_starts)
            last_kept_document = documents[-1] if len(documents) else last_kept_document
            meter.update(len(blocks))
    return blocks, pairs


class SeenSentences:
    """A hash table of 96-bit digests, at most four fifths full, so that a sentence takes 15 bytes."""

    def __init__(self, capacity: int) -> None:
        self._table = np.zeros((capacity * 5 // 4 + 1, 3), np.uint32)

    def add(self, digests: np.ndarray) -> np.ndarray:
        """Add (sentences, 3) digests in order, and tell for each whether it was new."""
        return _add(self._table, np.ascontiguousarray(digests))


@njit(cache=True)
def _add(table: np.ndarray, digests: np.ndarray) -> np.ndarray:
    is_new = np.zeros(len(digests), np.bool_)
    for i in range(len(digests)):
        a, b, c = digests[i, 0], digests[i, 1], max(digests[i, 2], np.uint32(1))  # zero marks a free slot
        slot = (np.int64(a) << 31 | np.int64(b) >> 1) % len(table)
        while table[slot, 2] and not (table[slot, 0] == a and table[slot, 1] == b and table[slot, 2] == c):
            slot = (slot + 1) * (slot + 1 < len(table))
        is_new[i] = table[slot, 2] == 0
        table[slot, 0], table[slot, 1], table[slot, 2] = a, b, c
    return is_new
