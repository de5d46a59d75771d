"""Whether a checkpoint's tokenizer follows BERT's rules, or rules of its own.

`BertTokenizer` takes only the vocabulary from `tokenizer.json`, and puts BERT's rules around it. That gives wrong ids
for a BERT checkpoint with another kind of tokenizer, whose `tokenizer.json` must therefore be loaded as it is.
"""

from pathlib import Path
from typing import Any

import transformers

from .saved_files import OWN_RULES, read_settings

_BERT_SPECIAL_TOKENS = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
# Each option of BERT's normalizer, with the setting that BertTokenizer takes it from and that setting's default.
_NORMALIZER_SETTINGS = {
    "lowercase": ("do_lower_case", True),
    "strip_accents": ("strip_accents", None),
    "handle_chinese_chars": ("tokenize_chinese_chars", True),
}
_BERT_PAIR = [("SpecialToken", 0), ("Sequence", 0), ("SpecialToken", 0), ("Sequence", 1), ("SpecialToken", 1)]


def splits_like_bert(rules: dict[str, Any]) -> bool:
    """Whether the contents of a `tokenizer.json` cut a text into pieces with BERT's normalizer and WordPiece."""
    normalizer, splitter, model = (rules[part] or {} for part in ("normalizer", "pre_tokenizer", "model"))
    return (
        (normalizer.get("type"), normalizer.get("clean_text")) == ("BertNormalizer", True)
        and splitter.get("type") == "BertPreTokenizer"
        and (model.get("continuing_subword_prefix"), model.get("max_input_chars_per_word")) == ("##", 100)
    )


def joins_like_bert(rules: dict[str, Any]) -> bool:
    """Whether a pair becomes `[CLS] A [SEP] B [SEP]`, with token type 1 from B on."""
    processor = rules["post_processor"] or {}
    parts = [(kind, part["type_id"]) for entry in processor.get("pair", ()) for kind, part in entry.items()]
    return parts == _BERT_PAIR or processor.get("type") == "BertProcessing"


def _is_bert_class(name: str) -> bool:
    found = getattr(transformers, name.removesuffix("Fast").removesuffix("Legacy"), None)
    return isinstance(found, type) and issubclass(found, transformers.BertTokenizer)


def settings_for_own_rules(folder: Path) -> dict[str, Any] | None:
    """None if `BertTokenizer` builds the tokenizer in `folder`. Otherwise, what to load its `tokenizer.json` with."""
    settings = read_settings(folder / "tokenizer_config.json")
    name = settings.get("tokenizer_class") or read_settings(folder / "config.json").get("tokenizer_class")
    if name == "SetTokenizer":
        return {} if settings.get(OWN_RULES) else None
    if "auto_map" in settings:
        raise ValueError(f"its tokenizer, {name}, is code that comes with the checkpoint, and set-lm runs none.")
    is_bert_class = name is None or _is_bert_class(name)
    if not (rules := read_settings(folder / "tokenizer.json")):
        if is_bert_class:
            return None
        raise ValueError(
            f"its tokenizer is a {name}, and set-lm can use one that is not BERT's only as a tokenizer.json."
        )

    if is_bert_class and splits_like_bert(rules) and (joins_like_bert(rules) or not rules["post_processor"]):
        # As in transformers, a setting in tokenizer_config.json overrides tokenizer.json. A default must not.
        options = _NORMALIZER_SETTINGS.items()
        if all(key in settings or rules["normalizer"][option] == default for option, (key, default) in options):
            return None

    # Loading tokenizer.json as it is skips the tokenizer's class, so supply the defaults that the class would.
    stated = settings | read_settings(folder / "special_tokens_map.json")
    special = {token["content"] for token in rules["added_tokens"] if token["special"]}
    defaults: dict[str, Any] = {role: token for role, token in _BERT_SPECIAL_TOKENS.items() if token in special}
    if is_bert_class:
        defaults["model_input_names"] = transformers.BertTokenizer.model_input_names
    return {key: value for key, value in defaults.items() if key not in stated}
