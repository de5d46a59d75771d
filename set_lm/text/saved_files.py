"""What the files of a saved `SetTokenizer` hold beyond those of a stock tokenizer."""

import json
import re
from pathlib import Path
from typing import Any

TAGGER_FILE = "tagger.json"
# The setting that marks a tokenizer whose tokenizer.json does not follow BERT's rules.
OWN_RULES = "own_rules"
# What a SetTokenizer adds to the tokenizer_config.json of the tokenizer that it was made from.
SET_SETTINGS = (
    *("tagger", "tag_ids", "dependencies", "spacy_model"),
    *("folds", "rewrites_quotes", "marks_segments", OWN_RULES),
)
# A stock tokenizer would load our files and silently give no tags. This suffix on a saved setting makes it fail.
NOT_FOR_STOCK_TOKENIZERS = " (this tokenizer needs set-lm, or AutoTokenizer with trust_remote_code=True)"


def read_settings(path: Path) -> dict[str, Any]:
    """The contents of a JSON file that a checkpoint may lack."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def make_stock_tokenizers_fail(config_file: Path, truncation_side: str) -> None:
    settings = read_settings(config_file) | {"truncation_side": truncation_side + NOT_FOR_STOCK_TOKENIZERS}
    config_file.write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n")


def make_bare_token_types_fail(tokenizer_file: Path) -> None:
    """Stop a runtime that reads only tokenizer.json from silently running a model without its tags.

    A stock-BERT export expects the tags folded into its token types. So the plain types 0 and 1 become 9990 and 9991,
    which the model rejects. `SetTokenizer` tells them apart by their parity.
    """
    tokenizer_file.write_bytes(re.sub(rb'"type_id": ([01])\b', rb'"type_id": 999\1', tokenizer_file.read_bytes()))


def belongs_to_span_labeller(tagger_file: str | bytes) -> bool:
    """Whether the model that is saved beside this tagger has a token-classification head."""
    if isinstance(tagger_file, bytes):
        return False
    architectures = read_settings(Path(tagger_file).with_name("config.json")).get("architectures") or ()
    return any(name.endswith("ForTokenClassification") for name in architectures)
