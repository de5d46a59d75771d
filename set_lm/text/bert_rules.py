"""Whether the contents of a `tokenizer.json` are BERT's rules."""

from typing import Any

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
