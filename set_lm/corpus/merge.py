"""Merging tagged blocks into shards, in the order of the sources, so that the bytes never depend on the workers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from set_lm.errors import UserError
from set_lm.progress import Meter
from set_lm.text.tags import TagSet

from .deduplication import KeptBlock, deduplicate
from .shards import write_arrays
from .tally import Tally
from .validation import ValidationSplit, choose_validation

SHARD_TOKENS = 1 << 23
_MOST_THREADS = 4  # each holds a shard in memory


def merge(paths: list[list[Path]], out: Path, validation_share: float, tag_set: TagSet, workers: int) -> dict[str, Any]:
    """Write shards from each source's tagged blocks. Returns the manifest's statistics and its list of shards."""
    blocks, pairs = deduplicate(paths)
    groups = _blocks_by_shard(blocks)
    write = partial(_write_shard, out, choose_validation(pairs, validation_share), len(paths))
    tally, shards = Tally(len(paths)), []
    pool = ThreadPoolExecutor(min(workers, _MOST_THREADS))
    try:
        with Meter("Writing shards", len(groups)) as meter:
            for entry, shard_tally in pool.map(write, range(len(groups)), groups):
                shards += [entry] if entry else []
                tally.add(shard_tally)
                meter.update(len(shards))
    finally:
        pool.shutdown(cancel_futures=True)
    if not shards:
        total = tally.total
        raise UserError(
            f"No sentence is left: {total['documents.read']:,} documents held {total['sentences.read']:,} "
            f"sentences, of which {total['sentences.too_long']:,} were too long."
        )
    return tally.for_manifest(tag_set) | {"shards": shards}


def _blocks_by_shard(blocks: list[KeptBlock]) -> list[list[KeptBlock]]:
    groups: list[list[KeptBlock]] = []
    tokens = SHARD_TOKENS
    for block in blocks:
        if tokens >= SHARD_TOKENS:
            groups.append([])
            tokens = 0
        groups[-1].append(block)
        tokens += block.tokens
    return groups


def _write_shard(
    out: Path, split: ValidationSplit, sources: int, number: int, blocks: list[KeptBlock]
) -> tuple[dict | None, Tally]:
    """Returns the shard's entry for the manifest, or None if nothing of the blocks was kept, and their counts."""
    tally = Tally(sources)
    kept = list(_kept_arrays(blocks, split, tally))
    shard = {name: np.concatenate([arrays[name] for arrays in kept]) for name in kept[0]}
    if not len(shard["tokens"]):
        return None, tally
    shard["bounds"] = np.append(0, np.cumsum(shard.pop("lengths"), dtype=np.int64))
    shard |= {name: shard[name].astype(np.uint32) for name in ("bounds", "documents", "train", "validation")}
    entry = write_arrays(out / f"shard-{number:05d}.safetensors", shard)
    return {**entry, "sentences": len(shard["documents"]), "tokens": len(shard["tokens"])}, tally


def _kept_arrays(blocks: list[KeptBlock], split: ValidationSplit, tally: Tally) -> Iterator[dict[str, np.ndarray]]:
    """Each block's share of a shard's arrays. The blocks are also counted in `tally`."""
    sentences_before = 0
    for block in blocks:
        arrays, kept, documents, pair_starts = block.load()
        tokens, tags = _compact(arrays["tokens"], arrays["tags"], arrays["lengths"], kept, tally.stored_tags)
        is_train, is_validation = split.masks(documents[pair_starts], block.pairs_before)
        in_shard = pair_starts + sentences_before
        pairs = {"train": in_shard[is_train], "validation": in_shard[is_validation]}
        sentences_before += len(documents)
        new_documents = documents[np.diff(documents, prepend=block.last_kept_document) != 0]
        tally.count_block(block.source, arrays, kept, pair_starts, split.held_out[new_documents], pairs)
        yield {"tokens": tokens, "tags": tags, "lengths": arrays["lengths"][kept], "documents": documents, **pairs}


@njit(cache=True, nogil=True)
def _compact(
    tokens: np.ndarray, tags: np.ndarray, lengths: np.ndarray, kept: np.ndarray, tag_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens and tags of the kept sentences. Counts each stored tag in `tag_counts`."""
    kept_tokens, kept_tags = np.empty(len(tokens), tokens.dtype), np.empty(len(tags), tags.dtype)
    read = written = 0
    for sentence in range(len(lengths)):
        length = int(lengths[sentence])
        for i in range(read, read + length if kept[sentence] else read):
            kept_tokens[written], kept_tags[written] = tokens[i], tags[i]
            tag_counts[tags[i]] += 1
            written += 1
        read += length
    return kept_tokens[:written], kept_tags[:written]
