"""From parts to shards, in the sources' order: drop duplicates, hold out documents, and count every fate."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from set_lm.errors import UserError
from set_lm.progress import Meter
from set_lm.text.tags import TAG_TOKENS, WORD_START

from .deduplication import SeenSentences
from .shards import map_arrays, write_arrays
from .tagging import EMPTY, KEPT, MAX_SENTENCE_PIECES, TOO_LONG

SHARD_TOKENS = 1 << 23
MIN_VALIDATION_PAIRS, MAX_VALIDATION_PAIRS = 64, 50_000
_MOST_THREADS = 4  # each holds a shard in memory


@dataclass(frozen=True)
class _Part:
    """A part, and all that writing it needs to know about the parts before it."""

    path: Path
    source: int
    kept_bits: np.ndarray
    documents_before: int
    pairs_before: int
    last_kept_document: int

    def load(self) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """Its arrays, which sentences are kept, and of those: each one's document, and the ones that lead a pair."""
        arrays = map_arrays(self.path)
        kept = np.unpackbits(self.kept_bits, count=len(arrays["fates"])).view(np.bool_)
        documents = arrays["documents"][kept].astype(np.int64) + self.documents_before - 1
        leads = np.flatnonzero((np.diff(np.flatnonzero(kept)) == 1) & (np.diff(documents) == 0))
        return arrays, kept, documents, leads


@dataclass(frozen=True)
class _Split:
    held_out: np.ndarray  # by document
    first_held_out_pair: int | None  # where the end of the corpus is held out instead

    def of(self, part: _Part, lead_documents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of a part's pairs are for training, and which for validation."""
        if self.first_held_out_pair is None:
            return ~self.held_out[lead_documents], self.held_out[lead_documents]
        # The pair before the cut is left out, since its second sentence may open the first held-out pair.
        past_cut = np.arange(len(lead_documents)) + part.pairs_before - self.first_held_out_pair
        return past_cut < -1, past_cut >= 0


class _Tally:
    def __init__(self, sources: int) -> None:
        self.by_source: list[Counter[str]] = [Counter() for _ in range(sources)]
        self.lengths = np.zeros(MAX_SENTENCE_PIECES + 1, np.int64)
        self.tag_bytes = np.zeros(256, np.int64)

    def add(self, other: "_Tally") -> None:
        for counts, more in zip(self.by_source, other.by_source, strict=True):
            counts.update(more)
        self.lengths += other.lengths
        self.tag_bytes += other.tag_bytes


def merge(paths: list[list[Path]], out: Path, validation_share: float, workers: int) -> dict[str, Any]:
    """Write the shards for each source's parts, and return the manifest's figures."""
    groups, pairs = _deduplicate(paths)
    held_out, tail_pairs = choose_validation(pairs, validation_share)
    write = partial(
        _write_shard, out, _Split(held_out, int(pairs.sum()) - tail_pairs if tail_pairs else None), len(paths)
    )
    tally, shards = _Tally(len(paths)), []
    pool = ThreadPoolExecutor(min(workers, _MOST_THREADS))
    try:
        with Meter("Writing shards", len(groups)) as meter:
            for entry, shard_tally in pool.map(write, range(len(groups)), groups):
                shards += [entry] if entry else []
                tally.add(shard_tally)
                meter.update(len(shards))
    finally:
        pool.shutdown(cancel_futures=True)
    total: Counter[str] = Counter()
    for counts in tally.by_source:
        total.update(counts)
    if not shards:
        raise UserError(
            f"No sentence is left: {total['documents.read']:,} documents held {total['sentences.read']:,} "
            f"sentences, of which {total['sentences.too_long']:,} were too long."
        )
    tags = {name: int(tally.tag_bytes[row | WORD_START]) for row, name in TAG_TOKENS.items()}
    return {
        "counts": _nested(total),
        "counts_by_source": list(map(_nested, tally.by_source)),
        "sentences_by_words": np.trim_zeros(tally.lengths, "b").tolist(),
        "words_by_tag": {name: count for name, count in tags.items() if count},
        "shards": shards,
    }


def _count(arrays: dict[str, np.ndarray], name: str) -> int:
    return int(arrays.get(f"count.{name}", [0])[0])


def _deduplicate(paths: list[list[Path]]) -> tuple[list[list[_Part]], np.ndarray]:
    """The parts of each shard, and each document's number of sentence pairs."""
    ordered = [(source, path) for source, source_paths in enumerate(paths) for path in source_paths]
    sizes = [
        (len(arrays["fates"]), _count(arrays, "documents")) for arrays in (map_arrays(path) for _, path in ordered)
    ]
    seen, pairs = SeenSentences(sum(size[0] for size in sizes)), np.zeros(sum(size[1] for size in sizes), np.int64)
    groups: list[list[_Part]] = []
    documents_before, pairs_before, last_kept_document, shard_tokens = 0, 0, -1, SHARD_TOKENS
    with Meter("Dropping duplicates", len(ordered)) as meter:
        for done, (source, path) in enumerate(ordered, start=1):
            arrays = map_arrays(path)
            kept = arrays["fates"] == KEPT
            kept[kept] = seen.add(arrays["digests"][kept])
            part = _Part(path, source, np.packbits(kept), documents_before, pairs_before, last_kept_document)
            if shard_tokens >= SHARD_TOKENS:
                groups.append([])
                shard_tokens = 0
            groups[-1].append(part)
            _, _, documents, leads = part.load()
            np.add.at(pairs, documents[leads], 1)
            shard_tokens += int(arrays["lengths"][kept].sum())
            documents_before += _count(arrays, "documents")
            pairs_before += len(leads)
            last_kept_document = documents[-1] if len(documents) else last_kept_document
            meter.update(done)
    return groups, pairs


def choose_validation(pairs: np.ndarray, share: float) -> tuple[np.ndarray, int]:
    """Which documents to hold out, given each one's sentence pairs; or, if all are too large, how many last pairs."""
    total = int(pairs.sum())
    held_out = np.zeros(len(pairs), np.bool_)
    wanted = min(max(round(share * total), min(MIN_VALIDATION_PAIRS, total // 5)), MAX_VALIDATION_PAIRS)
    # The golden ratio spreads any number of first choices evenly over the corpus.
    order = np.argsort((np.arange(1, len(pairs) + 1) * 0x9E3779B9) & 0xFFFFFFFF, kind="stable")
    for largest in (2 * wanted, total // 4):
        fitting = order[(pairs[order] > 0) & (pairs[order] <= largest)]
        if largest > 2 * wanted:
            fitting = fitting[np.argsort(pairs[fitting], kind="stable")]
        chosen = fitting[np.cumsum(pairs[fitting]) - pairs[fitting] < wanted]
        if pairs[chosen].sum() >= wanted:
            held_out[chosen] = True
            return held_out, 0
    return held_out, wanted


def _write_shard(out: Path, split: _Split, sources: int, number: int, parts: list[_Part]) -> tuple[dict | None, _Tally]:
    """The shard's entry for the manifest, or None if the parts held nothing new."""
    tally = _Tally(sources)
    pieces = list(_kept_pieces(parts, split, tally))
    shard = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    if not len(shard["tokens"]):
        return None, tally
    shard["bounds"] = np.append(0, np.cumsum(shard.pop("lengths"), dtype=np.int64))
    shard |= {name: shard[name].astype(np.uint32) for name in ("bounds", "documents", "train", "validation")}
    entry = write_arrays(out / f"shard-{number:05d}.safetensors", shard)
    return {**entry, "sentences": len(shard["documents"]), "tokens": len(shard["tokens"])}, tally


def _kept_pieces(parts: list[_Part], split: _Split, tally: _Tally) -> Iterator[dict[str, np.ndarray]]:
    sentences_before = 0
    for part in parts:
        arrays, kept, documents, leads = part.load()
        tokens, tags = _compact(arrays["tokens"], arrays["tags"], arrays["lengths"], kept, tally.tag_bytes)
        train, validation = (leads[chosen] + sentences_before for chosen in split.of(part, documents[leads]))
        sentences_before += len(documents)
        fates = np.bincount(arrays["fates"], minlength=3)
        new_documents = documents[np.diff(documents, prepend=part.last_kept_document) != 0]
        figures = {
            "documents.read": _count(arrays, "documents"),
            "documents.kept": len(new_documents),
            "documents.nothing_kept": _count(arrays, "documents") - len(new_documents),
            "documents.held_out": split.held_out[new_documents].sum(),
            "sentences.read": len(kept),
            "sentences.kept": len(documents),
            "sentences.duplicate": fates[KEPT] - len(documents),
            "sentences.too_long": fates[TOO_LONG],
            "sentences.empty": fates[EMPTY],
            "sentences.without_capitals": _count(arrays, "without_capitals"),
            "sentences.in_no_pair": len(documents) - len(leads) - (np.diff(leads, prepend=-2) != 1).sum(),
            "pairs.train": len(train),
            "pairs.validation": len(validation),
            "words.read": _count(arrays, "words"),
            "words.kept": arrays["words"][kept].sum(),
            "tokens.kept": len(tokens),
            "characters.boilerplate": _count(arrays, "boilerplate_chars"),
        }
        tally.by_source[part.source].update({name: int(figure) for name, figure in figures.items()})
        tally.lengths += np.bincount(arrays["words"][kept], minlength=len(tally.lengths))
        sentences = {"lengths": arrays["lengths"][kept], "documents": documents}
        yield {"tokens": tokens, "tags": tags, **sentences, "train": train, "validation": validation}


@njit(cache=True, nogil=True)
def _compact(
    tokens: np.ndarray, tags: np.ndarray, lengths: np.ndarray, kept: np.ndarray, tag_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens and tags of the kept sentences. Adds each tag byte to `tag_counts`."""
    kept_tokens, kept_tags = np.empty(len(tokens), tokens.dtype), np.empty(len(tags), np.uint8)
    read = written = 0
    for sentence in range(len(lengths)):
        length = int(lengths[sentence])
        for i in range(read, read + length if kept[sentence] else read):
            kept_tokens[written], kept_tags[written] = tokens[i], tags[i]
            tag_counts[tags[i]] += 1
            written += 1
        read += length
    return kept_tokens[:written], kept_tags[:written]


def _nested(counts: Counter[str]) -> dict[str, dict[str, int]]:
    nested: dict[str, dict[str, int]] = {}
    for name, count in counts.items():
        unit, _, fate = name.partition(".")
        nested.setdefault(unit, {})[fate] = count
    return nested
