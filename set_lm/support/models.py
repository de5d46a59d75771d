"""From what a user calls a model (a run, a folder or a Hub name) to a local folder and its tokenizer."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import UserError, damage_reported
from .hub import with_retries
from .progress import say

if TYPE_CHECKING:
    from set_lm.text.tokenizer import SetTokenizer

FINAL = "final"
_VOCABULARIES = ("tokenizer.json", "vocab.txt")
_SMALL_FILES = ["config.json", *_VOCABULARIES, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
_WEIGHTS = ("model*.safetensors*", "pytorch_model.bin")  # in order of preference


def _holds(folder: Path, patterns: tuple[str, ...]) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in patterns)


def model_folder(name: str, with_weights: bool = True) -> Path:
    """A model already in the Hub's cache is used without the network, as compute nodes need."""
    needed = _WEIGHTS if with_weights else _VOCABULARIES
    path = Path(name).expanduser()
    if path.is_file():
        raise UserError(f"{name} is a file. Name the model's folder.")
    if path.exists():
        folder = next((sub for sub in (path / FINAL, path / "tokenizer") if sub.is_dir()), path)
    elif name.startswith((".", "/", "~")) or name.count("/") > 1 or ("/" in name and path.parent.is_dir()):
        raise UserError(f"There is no folder {name}.")
    else:
        folder = _from_hub(name, needed)
    if not _holds(folder, needed):
        missing = "model weights" if with_weights else "vocabulary in a tokenizer.json or a vocab.txt"
        hint = " That run has not finished; run its command again." if (path / "config.yaml").exists() else ""
        if inner := sorted(str(final.parent) for final in path.glob(f"*/{FINAL}")):
            hint = f" Name one of the runs in it: {', '.join(inner)}."
        elif steps := sorted([*path.glob("step-*[0-9]"), *path.glob("*/step-*[0-9]")]):
            hint += f" Its newest checkpoint also works as a model: {steps[-1]}."
        raise UserError(f"{name} holds no {missing}.{hint}")
    return folder


def _from_hub(name: str, needed: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download

    def snapshot(is_cached: bool) -> Path:
        for pattern in needed:
            files = [*_SMALL_FILES, "tagger.json", pattern]
            folder = Path(snapshot_download(name, allow_patterns=files, local_files_only=is_cached))
            if _holds(folder, needed):
                break
        return folder

    def fetch() -> Path:
        with suppress(FileNotFoundError):  # not in the cache, or an interrupted download has left only a part
            folder = snapshot(is_cached=True)
            if all(_holds(folder, files) for files in (needed, _VOCABULARIES, ("config.json",))):
                return folder
        say(f"Fetching {name} from the Hugging Face Hub")
        return snapshot(is_cached=False)

    advice = (
        f"Check the name. For a machine without network access, run `hf download {name}` elsewhere and share "
        "HF_HOME, or pass the model's folder."
    )
    return with_retries(fetch, f"{name} is no folder, and the Hugging Face Hub did not give it", advice)


def load_set_tokenizer(
    name: str, need_tag_rows: bool = True, check_tagger: bool = True, **options: Any
) -> "SetTokenizer":
    """The tokenizer of a SET model or corpus, or a new one around a BERT checkpoint's own.

    A corpus, and a model that keeps its tags in the vocabulary as SET does, `need_tag_rows` and BERT's rules.
    """
    from set_lm.text.tokenizer import TAGGER_FILE, SetTokenizer

    folder = model_folder(name, with_weights=False)
    with damage_reported(f"Cannot load the tokenizer of {name}"):
        if (folder / TAGGER_FILE).exists():
            (folder / "tokenizer_config.json").stat()  # without it, casing and tagger would silently be the defaults
            tokenizer = SetTokenizer.from_pretrained(folder, **options)
            if check_tagger:
                _ = tokenizer.annotator  # a damaged file is reported now
        else:
            tokenizer = SetTokenizer.from_bert(folder, need_tag_rows=False, **options)
        if tokenizer.spacy_model:
            _ = tokenizer.spacy  # a missing model is reported now
    if need_tag_rows and not tokenizer.has_berts_rules:
        raise UserError(
            f"The tokenizer of {name} does not split and join texts by BERT's WordPiece rules, which a corpus and "
            "pretraining need. Choose another tokenizer. The model can still be fine-tuned."
        )
    if need_tag_rows and not (folder / TAGGER_FILE).exists():
        with damage_reported(f"Cannot use the tokenizer of {name}"):
            tokenizer.require_tag_rows()
    return tokenizer


def load_tokenizer(name: str, with_tags: bool) -> Any:
    """The checkpoint's own tokenizer. A model without grammar needs neither NLTK nor its data."""
    from transformers import BertTokenizer, TokenizersBackend

    from set_lm.text.rules import read_settings, settings_for_own_rules
    from set_lm.text.tokenizer import NOT_FOR_STOCK_TOKENIZERS, SET_SETTINGS

    if with_tags:
        return load_set_tokenizer(name, need_tag_rows=False)
    folder = model_folder(name, with_weights=False)
    with damage_reported(f"Cannot load the tokenizer of {name}"):
        saved, own_rules = read_settings(folder / "tokenizer_config.json"), settings_for_own_rules(folder)
        options = dict(own_rules or {})
        if "truncation_side" in saved:
            options["truncation_side"] = saved["truncation_side"].removesuffix(NOT_FOR_STOCK_TOKENIZERS)
        if own_rules is not None and saved.get("marks_segments"):
            options["model_input_names"] = BertTokenizer.model_input_names
        tokenizer = (BertTokenizer if own_rules is None else TokenizersBackend).from_pretrained(folder, **options)
    for setting in SET_SETTINGS:
        tokenizer.init_kwargs.pop(setting, None)
    return tokenizer


def same_ids(first: Any, second: Any) -> bool:
    """Whether two tokenizers turn every text into the same pieces and ids."""
    one, other = (json.loads(tokenizer.backend_tokenizer.to_str()) for tokenizer in (first, second))
    has_same_rules = all(one[part] == other[part] for part in ("normalizer", "pre_tokenizer", "model"))
    return has_same_rules and first.get_added_vocab() == second.get_added_vocab()


def save_tokenizer(tokenizer: Any, folder: Path, auto_map: dict[str, Any] | None = None) -> None:
    """Save without the notes that transformers keeps about where a tokenizer was loaded from."""
    for note in ("is_local", "local_files_only", "auto_map"):
        tokenizer.init_kwargs.pop(note, None)
    tokenizer.init_kwargs |= {"auto_map": auto_map} if auto_map else {}
    tokenizer.save_pretrained(folder)
