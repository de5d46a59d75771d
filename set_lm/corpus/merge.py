"""From parts to shards, in the sources' order: drop duplicates, hold out documents, and count every fate."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.support.errors import UserError
from set_lm.support.progress import Meter
from set_lm.text.tags import TAG_TOKENS, WORD_START

from .deduplication import SeenSentences
from .shards import map_arrays, write_arrays
from .tagging import EMPTY, KEPT, MAX_SENTENCE_PIECES, TOO_LONG

SHARD_TOKENS = 1 << 23
MIN_VALIDATION_PAIRS, MAX_VALIDATION_PAIRS = 64, 50_000


@dataclass(frozen=True)
class _Part:
    path: Path
    source: int
    documents_before: int
    kept_bits: np.ndarray

    def load(self) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """Its arrays, and for each sentence: whether it is kept, its document, whether a kept one follows it."""
        arrays = map_arrays(self.path)
        kept = np.unpackbits(self.kept_bits, count=len(arrays["fates"])).view(np.bool_)
        documents = arrays["documents"].astype(np.int64) + self.documents_before - 1
        leads = np.zeros_like(kept)
        leads[:-1] = kept[:-1] & kept[1:] & (documents[:-1] == documents[1:])
        return arrays, kept, documents, leads


def _count(arrays: dict[str, np.ndarray], name: str) -> int:
    return int(arrays.get(f"count.{name}", [0])[0])


def merge(paths: list[list[Path]], out: Path, validation_share: float) -> dict[str, Any]:
    """Write the shards for each source's parts, and return the manifest's figures."""
    with Meter("Writing shards", 2 * sum(map(len, paths))) as meter:
        parts, document_count = _deduplicate(paths, meter)
        pairs = np.zeros(document_count, np.int64)
        for part in parts:
            _, _, documents, leads = part.load()
            np.add.at(pairs, documents[leads], 1)
        held_out, tail_pairs = choose_validation(pairs, validation_share)
        writer = _ShardWriter(out, len(paths), held_out, int(pairs.sum()) - tail_pairs if tail_pairs else None)
        for done, part in enumerate(parts, start=len(parts) + 1):
            writer.add(part)
            meter.update(done)
        return writer.finish()


def _deduplicate(paths: list[list[Path]], meter: Meter) -> tuple[list[_Part], int]:
    seen = SeenSentences(sum(len(map_arrays(path)["fates"]) for source in paths for path in source))
    parts, documents = [], 0
    for source, source_paths in enumerate(paths):
        for path in source_paths:
            arrays = map_arrays(path)
            kept = arrays["fates"] == KEPT
            kept[kept] = seen.add(arrays["digests"][kept])
            parts.append(_Part(path, source, documents, np.packbits(kept)))
            documents += _count(arrays, "documents")
            meter.update(len(parts))
    return parts, documents


def choose_validation(pairs: np.ndarray, share: float) -> tuple[np.ndarray, int]:
    """Which documents to hold out, given each one's sentence pairs; or, if all are too large, how many last pairs."""
    total = int(pairs.sum())
    held_out = np.zeros(len(pairs), np.bool_)
    if not share:
        return held_out, 0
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


class _ShardWriter:
    def __init__(self, out: Path, sources: int, held_out: np.ndarray, first_held_out_pair: int | None) -> None:
        self._out, self._held_out, self._first_held_out_pair = out, held_out, first_held_out_pair
        self._pending: list[dict[str, np.ndarray]] = []
        self._pending_tokens = self._pending_sentences = self._pairs = 0
        self._last_document = -1
        self._shards: list[dict[str, Any]] = []
        self._counts: list[Counter[str]] = [Counter() for _ in range(sources)]
        self._lengths = np.zeros(MAX_SENTENCE_PIECES + 1, np.int64)
        self._tag_bytes = np.zeros(256, np.int64)

    def add(self, part: _Part) -> None:
        arrays, kept, documents, leads = part.load()
        is_kept_token = np.repeat(kept, arrays["lengths"])
        documents, leads = documents[kept], np.flatnonzero(leads[kept])
        is_validation = self._held_out[documents[leads]]
        is_train = ~is_validation
        if self._first_held_out_pair is not None:
            # The pair before the cut is left out, since its second sentence may open the first held-out pair.
            past_cut = np.arange(len(leads)) + self._pairs - self._first_held_out_pair
            is_train, is_validation = past_cut < -1, past_cut >= 0
        piece = {
            "tokens": arrays["tokens"][is_kept_token],
            "tags": arrays["tags"][is_kept_token],
            "bounds": np.cumsum(arrays["lengths"][kept], dtype=np.int64) + self._pending_tokens,
            "documents": documents,
            "train": leads[is_train] + self._pending_sentences,
            "validation": leads[is_validation] + self._pending_sentences,
        }
        self._tally(self._counts[part.source], arrays, kept, piece, leads)
        self._pending.append(piece)
        self._pending_tokens += len(piece["tokens"])
        self._pending_sentences += len(documents)
        self._pairs += len(leads)
        if self._pending_tokens >= SHARD_TOKENS:
            self._flush()

    def _tally(
        self, counts: Counter[str], arrays: dict, kept: np.ndarray, piece: dict[str, np.ndarray], leads: np.ndarray
    ) -> None:
        fates, documents = np.bincount(arrays["fates"], minlength=3), piece["documents"]
        new_documents = documents[np.diff(documents, prepend=self._last_document) != 0]
        self._last_document = documents[-1] if len(documents) else self._last_document
        figures = {
            "documents.read": _count(arrays, "documents"),
            "documents.kept": len(new_documents),
            "documents.nothing_kept": _count(arrays, "documents") - len(new_documents),
            "documents.held_out": self._held_out[new_documents].sum(),
            "sentences.read": len(kept),
            "sentences.kept": len(documents),
            "sentences.duplicate": fates[KEPT] - len(documents),
            "sentences.too_long": fates[TOO_LONG],
            "sentences.empty": fates[EMPTY],
            "sentences.without_capitals": _count(arrays, "without_capitals"),
            "sentences.in_no_pair": len(documents) - len(leads) - (np.diff(leads, prepend=-2) != 1).sum(),
            "pairs.train": len(piece["train"]),
            "pairs.validation": len(piece["validation"]),
            "words.read": _count(arrays, "words"),
            "words.kept": arrays["words"][kept].sum(),
            "tokens.kept": len(piece["tokens"]),
            "characters.boilerplate": _count(arrays, "boilerplate_chars"),
        }
        counts.update({name: int(figure) for name, figure in figures.items()})
        self._lengths += np.bincount(arrays["words"][kept], minlength=len(self._lengths))
        self._tag_bytes += np.bincount(piece["tags"], minlength=256)

    def _flush(self) -> None:
        if self._pending_tokens:
            shard = {name: np.concatenate([piece[name] for piece in self._pending]) for name in self._pending[0]}
            shard["bounds"] = np.append(0, shard["bounds"])
            shard |= {name: shard[name].astype(np.uint32) for name in ("bounds", "documents", "train", "validation")}
            entry = write_arrays(self._out / f"shard-{len(self._shards):05d}.safetensors", shard)
            self._shards.append({**entry, "sentences": self._pending_sentences, "tokens": self._pending_tokens})
        self._pending, self._pending_tokens, self._pending_sentences = [], 0, 0

    def finish(self) -> dict[str, Any]:
        self._flush()
        total: Counter[str] = Counter()
        for counts in self._counts:
            total.update(counts)
        if not self._shards:
            raise UserError(
                f"No sentence is left: {total['documents.read']:,} documents held {total['sentences.read']:,} "
                f"sentences, of which {total['sentences.too_long']:,} were too long."
            )
        tags = {name: int(self._tag_bytes[row | WORD_START]) for row, name in TAG_TOKENS.items()}
        return {
            "counts": _nested(total),
            "counts_by_source": list(map(_nested, self._counts)),
            "sentences_by_words": np.trim_zeros(self._lengths, "b").tolist(),
            "words_by_tag": {name: count for name, count in tags.items() if count},
            "shards": self._shards,
        }


def _nested(counts: Counter[str]) -> dict[str, dict[str, int]]:
    nested: dict[str, dict[str, int]] = {}
    for name, count in counts.items():
        unit, _, fate = name.partition(".")
        nested.setdefault(unit, {})[fate] = count
    return nested
