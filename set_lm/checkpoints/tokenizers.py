"""Loading a model's tokenizer."""

import json
from typing import TYPE_CHECKING, Any

from set_lm.errors import damage_reported
from set_lm.text.saved_files import NOT_FOR_STOCK_TOKENIZERS, SET_SETTINGS, TAGGER_FILE, read_settings

from .finding import model_folder

if TYPE_CHECKING:
    from set_lm.text.tokenizer import SetTokenizer


def load_set_tokenizer(
    name: str, need_tag_rows: bool = False, check_tagger: bool = True, **options: Any
) -> "SetTokenizer":
    """The tokenizer of a SET model or corpus, or a new one around another checkpoint's own.

    `need_tag_rows` demands unused vocabulary rows for the tags, as a model that keeps its tags there does.
    `check_tagger` loads the annotator at once.
    """
    from set_lm.text.tokenizer import SetTokenizer

    folder = model_folder(name, with_weights=False)
    with damage_reported(f"Cannot load the tokenizer of {name}"):
        if (folder / TAGGER_FILE).exists():
            (folder / "tokenizer_config.json").stat()  # without it, casing and tagger would silently be the defaults
            tokenizer = SetTokenizer.from_pretrained(folder, **options)
        else:
            tokenizer = SetTokenizer.from_bert(folder, need_tag_rows=False, **options)
        if check_tagger and (folder / TAGGER_FILE).exists():
            _ = tokenizer.annotator  # so that a damaged file, or another version of spaCy's model, is reported here
    if need_tag_rows and not (folder / TAGGER_FILE).exists():
        with damage_reported(f"Cannot use the tokenizer of {name}"):
            tokenizer.require_tag_rows()
    return tokenizer


def load_tokenizer(name: str, with_tags: bool) -> Any:
    """A checkpoint's tokenizer. Unless it is `with_tags`, it is a stock one, which needs neither NLTK nor its data."""
    from transformers import BertTokenizer, TokenizersBackend

    from set_lm.text.rules import settings_for_own_rules

    if with_tags:
        return load_set_tokenizer(name)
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


def load_saved_tokenizer(name: str) -> Any:
    """A checkpoint's tokenizer, with tags if it was saved with a tagger."""
    return load_tokenizer(name, with_tags=(model_folder(name, with_weights=False) / TAGGER_FILE).exists())


def same_ids(first: Any, second: Any) -> bool:
    """Whether two tokenizers turn every text into the same pieces and ids."""
    one, other = (json.loads(tokenizer.backend_tokenizer.to_str()) for tokenizer in (first, second))
    has_same_rules = all(one[part] == other[part] for part in ("normalizer", "pre_tokenizer", "model"))
    return has_same_rules and first.get_added_vocab() == second.get_added_vocab()
