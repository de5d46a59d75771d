"""Whether a checkpoint's tokenizer follows BERT's rules, or rules of its own.

`BertTokenizer` takes only the vocabulary from `tokenizer.json`, and puts BERT's rules around it. That gives wrong ids
for a BERT checkpoint with another kind of tokenizer, whose `tokenizer.json` must therefore be loaded as it is.
"""

import json
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer, processors

from .bert_rules import joins_like_bert, splits_like_bert
from .saved_files import OWN_RULES, read_settings

_BERT_SPECIAL_TOKENS = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
_ROBERTA_SPECIAL_TOKENS = {"bos_token": "<s>", "cls_token": "<s>", "eos_token": "</s>", "sep_token": "</s>"}
_ROBERTA_SPECIAL_TOKENS |= {f"{role}_token": f"<{role}>" for role in ("unk", "pad", "mask")}
# The tokenizer of a checkpoint that names none, where that is not BERT's.
_CLASS_BY_MODEL_TYPE = {
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
    "camembert": "CamembertTokenizer",
}
# Each option of BERT's normalizer, with the setting that BertTokenizer takes it from and that setting's default.
_NORMALIZER_SETTINGS = {
    "lowercase": ("do_lower_case", True),
    "strip_accents": ("strip_accents", None),
    "handle_chinese_chars": ("tokenize_chinese_chars", True),
}


def ensure_token_type_template(backend: Tokenizer) -> None:
    """Have `tokenizer.json` spell out its token types, which folding needs. RoBERTa's gets an equal template."""
    processor = json.loads(backend.to_str())["post_processor"] or {}
    if processor.get("type") == "RobertaProcessing":
        (first, _), (last, _) = special = [tuple(processor["cls"]), tuple(processor["sep"])]
        template = processors.TemplateProcessing([first, "$A", last], [first, "$A", last, last, "$B", last], special)
        trimming = processors.ByteLevel(**{key: processor[key] for key in ("trim_offsets", "add_prefix_space")})
        backend.post_processor = processors.Sequence([trimming, template])
    elif not any("pair" in step for step in processor.get("processors", [processor])):
        raise ValueError("its tokenizer.json has no template for token types, so tags cannot be folded into them.")


def _stock_class(name: str) -> type:
    """The class of transformers that has this name, or `object` if there is none."""
    found = getattr(transformers, name.removesuffix("Fast").removesuffix("Legacy"), None)
    return found if isinstance(found, type) else object


def _settings_from_older_files(folder: Path, name: str) -> dict[str, Any]:
    """Have RoBERTa's or XLM-R's own class build its tokenizer from the files that came before `tokenizer.json`."""
    stock_class: Any = _stock_class(name)
    if stock_class.__name__ not in _CLASS_BY_MODEL_TYPE.values():
        raise ValueError(
            f"its tokenizer is a {name}, and set-lm can use one that is not BERT's only as a tokenizer.json."
        )
    for file in stock_class.vocab_files_names.values():  # without one, the class would silently have five tokens
        if file != "tokenizer.json" and not (folder / file).is_file():
            raise ValueError(f"it has neither a tokenizer.json nor a {file}. Copy the model's whole folder.")
    if stock_class.__name__ != "RobertaTokenizer" and not transformers.utils.is_sentencepiece_available():
        raise ValueError(
            "it has no tokenizer.json, and reading its own file needs `pip install sentencepiece protobuf`."
        )
    stock = stock_class.from_pretrained(folder)
    return {"tokenizer_object": stock.backend_tokenizer, **stock.special_tokens_map}


def settings_for_own_rules(folder: Path) -> dict[str, Any] | None:
    """None if `BertTokenizer` builds the tokenizer in `folder`. Otherwise, what to load its `tokenizer.json` with."""
    settings = read_settings(folder / "tokenizer_config.json")
    if not (name := settings.get("tokenizer_class")):
        config = read_settings(folder / "config.json")
        name = config.get("tokenizer_class") or _CLASS_BY_MODEL_TYPE.get(config.get("model_type", ""))
    if name == "SetTokenizer":
        return {} if settings.get(OWN_RULES) else None
    if "auto_map" in settings:
        raise ValueError(f"its tokenizer, {name}, is code that comes with the checkpoint, and set-lm runs none.")
    is_bert_class = name is None or issubclass(_stock_class(name), transformers.BertTokenizer)
    if not (rules := read_settings(folder / "tokenizer.json")):
        return None if is_bert_class else _settings_from_older_files(folder, str(name))

    if is_bert_class and splits_like_bert(rules) and (joins_like_bert(rules) or not rules["post_processor"]):
        # As in transformers, a setting in tokenizer_config.json overrides tokenizer.json. A default must not.
        options = _NORMALIZER_SETTINGS.items()
        if all(key in settings or rules["normalizer"][option] == default for option, (key, default) in options):
            return None

    # Loading tokenizer.json as it is skips the tokenizer's class, so supply the defaults that the class would.
    stated = settings | read_settings(folder / "special_tokens_map.json")
    special = {token["content"] for token in rules["added_tokens"] if token["special"]}
    usual = [*_ROBERTA_SPECIAL_TOKENS.items(), *_BERT_SPECIAL_TOKENS.items()]
    defaults: dict[str, Any] = {role: token for role, token in usual if token in special}
    if is_bert_class:
        defaults["model_input_names"] = transformers.BertTokenizer.model_input_names
    return {key: value for key, value in defaults.items() if key not in stated}
