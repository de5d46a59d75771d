"""The corpus on disk: a manifest, a tokenizer, and memory-mapped shards. The format is described in docs/corpus.md."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from safetensors.numpy import save

from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.errors import UserError
from set_lm.progress import explained
from set_lm.storage.files import checksum, digest_of, write_bytes
from set_lm.storage.records import NonEmpty, Record, Schema

if TYPE_CHECKING:
    from set_lm.text.tokenizer import SetTokenizer

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer"
BLOCKS = "set-lm-parts"  # the folder of tagged blocks; its unusual name also marks an unfinished corpus as ours
_DTYPES = {"U8": "<u1", "U16": "<u2", "U32": "<u4", "I64": "<i8"}


class _TokenizerEntry(Schema):
    name: str
    fingerprint: str


class _SourceEntry(Schema):
    name: str
    options: dict[str, Any]


class _ShardEntry(Schema):
    file: str
    bytes: int
    xxh128: str


class _Kept(Schema):
    kept: int


class _Pairs(Schema):
    train: int


class _Counts(Schema):
    documents: _Kept
    sentences: _Kept
    words: _Kept
    pairs: _Pairs


class Manifest(Record):
    """The entries of `manifest.json` that its readers rely on."""

    FORMAT, KIND, REMEDY = 2, "corpus", "Copy it again, or prepare the corpus anew."

    tokenizer: _TokenizerEntry
    settings: dict[str, Any]
    sources: NonEmpty[_SourceEntry]
    shards: NonEmpty[_ShardEntry]
    counts: _Counts
    counts_by_source: NonEmpty[dict[str, Any]]
    sentences_by_words: NonEmpty[int]
    words_by_tag: dict[str, int]


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Write a safetensors file, and return its entry for the manifest."""
    data = save(arrays)
    write_bytes(path, data)
    return {"file": path.name, "bytes": len(data), "xxh128": xxhash.xxh3_128_hexdigest(data)}


def map_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a safetensors file as views of one memory map; the library's own loader copies them."""
    data = np.asarray(np.memmap(path, np.uint8, mode="r"))
    body = 8 + int(data[:8].view("<u8")[0])
    return {
        name: data[body:][slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(data[8:body].tobytes()).items()
    }


@dataclass(frozen=True)
class Shard:
    tokens: np.ndarray  # (tokens,)
    tags: np.ndarray  # (tokens,): a packed grammar id, plus WORD_START
    bounds: np.ndarray  # (sentences + 1,): the offset of each sentence in `tokens`; the name is the format's
    documents: np.ndarray  # (sentences,)
    train: np.ndarray  # the first sentence of each training pair
    validation: np.ndarray  # the first sentence of each held-out pair

    def sentence(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Its tokens and tag bytes."""
        start, end = self.bounds[number : number + 2]
        return self.tokens[start:end], self.tags[start:end]


@dataclass(frozen=True)
class Corpus:
    folder: Path
    manifest: dict[str, Any]
    shards: list[Shard]

    @classmethod
    def open(cls, folder: str | Path, verify: bool = True) -> "Corpus":
        """`verify` reads every shard to compare its checksum; sizes are always compared."""
        folder = Path(folder).expanduser()
        manifest = read_manifest(folder)
        with explained(f"Checking the shards in {folder}", shown=verify):
            for entry in manifest["shards"]:
                _check_shard(folder / entry["file"], entry, verify)
        return cls(folder, manifest, [Shard(**map_arrays(folder / entry["file"])) for entry in manifest["shards"]])

    @property
    def fingerprint(self) -> str:
        """Equal for corpora with the same contents, wherever they lie."""
        return digest_of([self.manifest["tokenizer"]["fingerprint"], [s["xxh128"] for s in self.manifest["shards"]]])

    @property
    def sentence_count(self) -> int:
        return sum(len(shard.documents) for shard in self.shards)

    def sentences_at(self, places: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The tokens and tag bytes of the sentences with these numbers, which run through all shards."""
        firsts = np.cumsum([0, *(len(shard.documents) for shard in self.shards)])
        numbers = np.searchsorted(firsts, places, side="right") - 1
        return [self.shards[n].sentence(place - firsts[n]) for n, place in zip(numbers, places, strict=True)]

    def load_tokenizer(self) -> "SetTokenizer":
        # The fingerprint checks the tagger, without loading it.
        tokenizer = load_set_tokenizer(str((self.folder / TOKENIZER).absolute()), check_tagger=False)
        if tokenizer.fingerprint != self.manifest["tokenizer"]["fingerprint"]:
            raise UserError(f"{self.folder / TOKENIZER} is not the tokenizer that wrote the shards in {self.folder}.")
        return tokenizer


def _check_shard(path: Path, entry: dict[str, Any], verify: bool) -> None:
    if not path.is_file():
        problem = "is missing"
    elif path.stat().st_size != entry["bytes"]:
        problem = f"has {path.stat().st_size:,} bytes instead of {entry['bytes']:,}"
    elif verify and checksum(path) != entry["xxh128"]:
        problem = "has the wrong checksum: it is damaged, or from another corpus or tokenizer"
    else:
        return
    raise UserError(f"The shard {path} {problem}. Copy it again, or run its `set-lm prepare` command again.")


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        if (folder / BLOCKS).is_dir():
            raise UserError(f"The corpus in {folder} is unfinished. Run its `set-lm prepare` command again.")
        raise UserError(f"{folder} holds no prepared corpus: it has no {MANIFEST}. Make one with `set-lm prepare`.")
    return Manifest.read(folder / MANIFEST)
