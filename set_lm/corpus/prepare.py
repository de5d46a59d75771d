"""`set-lm prepare`: sources -> parts -> shards."""

import os
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from set_lm.checkpoints.saving import save_tokenizer
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.errors import UserError, first_difference
from set_lm.hardware.cores import usable_cores
from set_lm.progress import say
from set_lm.storage.files import atomic, locked, make_folder, remove, visible_entries, write_json

from .config import PrepareConfig
from .merge import merge
from .parts import PartStore
from .shards import FORMAT_VERSION, MANIFEST, PARTS, TOKENIZER, Corpus, read_manifest
from .sources import Source, open_source, require_options_apply
from .tagging import BlockTagger

if TYPE_CHECKING:
    from set_lm.text.tokenizer import SetTokenizer

_SOURCES_DESCRIBED = 5  # a pattern that the shell has expanded may make thousands


def prepare(config: PrepareConfig) -> dict[str, Any] | None:
    """Return the manifest, or None while other tasks of a job array are still at work."""
    out = Path(config.out).expanduser()
    if visible_entries(out) and not ((out / MANIFEST).exists() or (out / PARTS).exists()):
        raise UserError(f"{out} holds other files. Choose a new or empty folder for --out.")
    sources = [open_source(name, config) for name in config.sources]
    require_options_apply(config, sources)
    say(f"Preparing {sum(len(source.record['files']) for source in sources):,} files into {out}")
    tokenizer = load_set_tokenizer(config.tokenizer)
    recipe = {
        "tokenizer": {
            "name": str(local.resolve()) if (local := Path(config.tokenizer)).exists() else config.tokenizer,
            "fingerprint": tokenizer.fingerprint,
        },
        "settings": {"max_sentence_words": config.max_sentence_words, "validation_share": config.validation_share},
        "sources": [{"name": source.name, **source.record} for source in sources],
    }
    store = PartStore(out / PARTS, [FORMAT_VERSION, version("nltk"), tokenizer.fingerprint, config.max_sentence_words])
    # The tasks of an array tag side by side, and take the lock only to merge.
    is_array, workers = config.task_count > 1, config.workers or usable_cores()
    with nullcontext() if is_array else locked(out):
        is_finished = _is_finished(out, recipe)
        if not is_finished:
            make_folder(out / PARTS)
            for source in sources[:_SOURCES_DESCRIBED]:
                say(f"{source.name}: {source.description()}")
            inputs = [part for source in sources for part in source.inputs]
            tagger = BlockTagger(tokenizer, config.max_sentence_words)
            try:
                store.fill(inputs, tagger, workers, config.task_number, config.task_count)
            except UserError:
                if not (is_array and _is_finished(out, recipe)):  # another task merged while this one still read
                    raise
        with locked(out, wait=True) if is_array else nullcontext():
            is_finished = is_finished or (is_array and _is_finished(out, recipe))  # another task may have merged
            if not (is_finished or _write_corpus(out, sources, store, recipe, tokenizer, workers)):
                say(f"Task {config.task} is done. The last task to finish will write the corpus.")
                return None
            remove(out / PARTS)
    return read_manifest(out)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _comparable(recipe: dict[str, Any]) -> dict[str, Any]:
    """What must match for a rerun. A source may have moved, so it goes by its place and not its name."""
    sources = {f"source {i}": {**source, "name": None} for i, source in enumerate(recipe["sources"], start=1)}
    return {"tokenizer": recipe["tokenizer"]["fingerprint"], **recipe["settings"], "sources": len(sources), **sources}


def _is_finished(out: Path, recipe: dict[str, Any]) -> bool:
    if not (out / MANIFEST).exists():
        return False
    if change := first_difference(_comparable(read_manifest(out)), _comparable(recipe)):
        raise UserError(f"{out} holds a corpus made another way: {change}. Choose another --out, or delete it.")
    try:
        Corpus.open(out)
    except UserError:
        return False  # a damaged shard is made again
    return True


def _write_corpus(
    out: Path, sources: list[Source], store: PartStore, recipe: dict[str, Any], tokenizer: "SetTokenizer", workers: int
) -> bool:
    """Merge the parts if all are there. The manifest comes last: until then nothing reads the folder as a corpus."""
    paths: list[list[Path]] = [[] for _ in sources]
    for source, source_paths in zip(sources, paths, strict=True):
        for parts in map(store.finished_parts, source.inputs):
            if parts is None:
                return False
            source_paths += parts
    if not (out / MANIFEST).exists():
        for stale in out.glob("shard-*.safetensors"):
            remove(stale)
    figures = merge(paths, out, recipe["settings"]["validation_share"], workers)
    remove(out / TOKENIZER)
    with atomic(out / TOKENIZER) as folder:
        save_tokenizer(tokenizer, folder)
    write_json(out / MANIFEST, {"format_version": FORMAT_VERSION, **recipe, **figures})
    return True
