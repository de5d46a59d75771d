"""`set-lm prepare`: from sources to tagged blocks to shards."""

from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from set_lm.checkpoints.saving import save_tokenizer
from set_lm.checkpoints.tag_sets import Tagging, resolved_tagger
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.errors import UserError, first_difference
from set_lm.hardware.cores import usable_cores
from set_lm.progress import say
from set_lm.storage.files import atomic, locked, make_folder, remove, visible_entries
from set_lm.text.annotators import ENGLISH_TAGGERS
from set_lm.text.given_annotator import GIVEN
from set_lm.text.tags import PENN_TAGS

from .blocks import BlockStore
from .config import PrepareConfig
from .corpus_tags import corpus_tagging, inputs_checked_for_english
from .documents import was_misread_by_first_release
from .merge import merge
from .shards import BLOCKS, MANIFEST, TOKENIZER, Corpus, Manifest, read_manifest
from .sources import Source, open_source, require_options_apply, without_treebank_notices
from .tagging import BlockTagger

if TYPE_CHECKING:
    from set_lm.text.tokenizer import SetTokenizer

_SOURCES_DESCRIBED = 5  # a pattern that the shell has expanded may make thousands
_BLOCK_FORMAT = 1
_READER_VERSION = 2  # raised when a file comes to be read differently; the first release recorded none


def prepare(config: PrepareConfig) -> dict[str, Any] | None:
    """Return the manifest, or None while other jobs of an array are still at work."""
    out = Path(config.out).expanduser()
    if visible_entries(out) and not ((out / MANIFEST).exists() or (out / BLOCKS).exists()):
        raise UserError(f"{out} holds other files. Choose a new or empty folder for --out.")
    sources = [open_source(name, config) for name in config.sources]
    saved, is_chosen = Tagging.saved_with(config.tokenizer), config.tagger is not None
    if saved.tagger == GIVEN and not is_chosen:
        sources = [open_source(name, replace(config, tagger=GIVEN)) for name in config.sources]
    tagger = resolved_tagger(config.tagger or saved.tagger)
    if tagger != GIVEN and any(source.is_tagged for source in sources):
        raise UserError("--tag_column is for tags that come with the data. Add --tagger given, or leave it out.")
    require_options_apply(config, sources)
    say(f"Preparing {sum(len(source.record['files']) for source in sources):,} files into {out}")
    options = corpus_tagging(saved, tagger, sources).tokenizer_options(saved)
    tokenizer = load_set_tokenizer(config.tokenizer, **options)
    recipe: dict[str, Any] = {
        "reader_version": _READER_VERSION,
        "tokenizer": {
            "name": str(local.resolve()) if (local := Path(config.tokenizer)).exists() else config.tokenizer,
            "fingerprint": tokenizer.fingerprint,
        },
        "settings": {"max_sentence_words": config.max_sentence_words, "validation_share": config.validation_share},
        "sources": [{"name": source.name, **source.record} for source in sources],
    }
    recipe["settings"] |= {} if tagger == "nltk" else {"tagger": tagger}
    block_settings = [
        _BLOCK_FORMAT,
        _READER_VERSION,
        version("nltk"),
        tokenizer.fingerprint,
        config.max_sentence_words,
    ]
    store = BlockStore(out / BLOCKS, block_settings)
    # The jobs of an array tag side by side, and take the lock only to merge.
    is_array, workers = config.task_count > 1, config.workers or usable_cores()
    with nullcontext() if is_array else locked(out):
        is_finished = _is_finished(out, recipe)
        if is_finished:
            _report_misread_file(out, sources)
        else:
            has_started = (out / MANIFEST).exists() or any((out / BLOCKS).glob("*"))
            inputs = [one for source in sources for one in source.inputs]
            if tagger in ENGLISH_TAGGERS:
                inputs = inputs_checked_for_english(sources, tagger, may_go_on=is_chosen or has_started)
            make_folder(out / BLOCKS)
            for source in sources[:_SOURCES_DESCRIBED]:
                say(f"{source.name}: {source.description()}")
            block_tagger = BlockTagger(tokenizer, config.max_sentence_words)
            try:
                store.fill(inputs, block_tagger, workers, config.task_number, config.task_count)
            except UserError:
                if not (is_array and _is_finished(out, recipe)):  # another job merged while this one still read
                    raise
        with locked(out, wait=True) if is_array else nullcontext():
            is_finished = is_finished or (is_array and _is_finished(out, recipe))  # another job may have merged
            if not (is_finished or _write_corpus(out, sources, store, recipe, tokenizer, workers)):
                say(f"Task {config.task} is done. The last task to finish will write the corpus.")
                return None
            remove(out / BLOCKS)
    return read_manifest(out)


def _comparable(recipe: dict[str, Any]) -> dict[str, Any]:
    """What must match for a rerun. A source may have moved, so it is identified by its position, not its name."""
    # The first release also read the licence beside CoNLL-U files, and so its manifests list that.
    sources = {
        f"source {number}": {**source, "name": None, "files": without_treebank_notices(source.get("files", {}))}
        for number, source in enumerate(recipe["sources"], start=1)
    }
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


def _report_misread_file(out: Path, sources: list[Source]) -> None:
    """A finished corpus is never made again, since runs depend on its shards. So say if it would now differ."""
    if "reader_version" in read_manifest(out):
        return
    files = (file for source in sources for file in (source.local_files or {}).items())
    if misread := next((path for path, encoding in files if was_misread_by_first_release(path, encoding)), None):
        say(
            f"set-lm 0.1.0 made {out}, and took the annotation or escapes in {misread} for text. The corpus is left "
            "as it is, so that its runs can resume. For new runs, prepare it again with another --out."
        )


def _write_corpus(
    out: Path, sources: list[Source], store: BlockStore, recipe: dict[str, Any], tokenizer: "SetTokenizer", workers: int
) -> bool:
    """Merge the blocks if all are tagged. The manifest is written last, since it marks the corpus as finished."""
    paths: list[list[Path]] = [[] for _ in sources]
    for source, source_paths in zip(sources, paths, strict=True):
        for blocks in map(store.finished_blocks, source.inputs):
            if blocks is None:
                return False
            source_paths += blocks
    if not (out / MANIFEST).exists():
        for stale in out.glob("shard-*.safetensors"):
            remove(stale)
    contents = merge(paths, out, recipe["settings"]["validation_share"], tokenizer.tag_set, workers)
    remove(out / TOKENIZER)
    with atomic(out / TOKENIZER) as folder:
        save_tokenizer(tokenizer, folder)
    # A reader of format 1 knows only NLTK's tags, as rows of the vocabulary, and joins pairs as BERT does.
    is_plain = (
        tokenizer.has_tag_rows
        and tokenizer.has_berts_rules
        and (tokenizer.tagger, tokenizer.tag_set) == ("nltk", PENN_TAGS)
    )
    format_version = 1 if is_plain else Manifest.FORMAT
    Manifest.write(out / MANIFEST, {"format_version": format_version} | recipe | contents)
    return True
