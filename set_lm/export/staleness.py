"""Whether an export still matches its model, whose config or tokenizer may have been edited since.

Both sides are loaded and compared, not their files. So an export by an earlier release of set-lm or of transformers,
which spells the same settings another way, still counts as current.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from set_lm.checkpoints.saving import WEIGHTS
from set_lm.checkpoints.tokenizers import load_saved_tokenizer, same_ids
from set_lm.errors import first_difference
from set_lm.model.config import SetConfig
from set_lm.storage.files import digest_of
from set_lm.text.saved_files import SET_SETTINGS, TAGGER_FILE
from set_lm.text.tagged_text import untagged

# These say how a config was saved, not what the model computes.
_BOOKKEEPING = ("auto_map", "architectures", "dtype", "transformers_version", "_name_or_path")
_TOKENIZER_SETTINGS = ("model_max_length", "truncation_side", "padding_side", "split_special_tokens", *SET_SETTINGS)


def _config_settings(config: Any) -> dict[str, Any]:
    settings = json.loads(config.to_json_string(use_diff=False))
    return {name: value for name, value in settings.items() if name not in _BOOKKEEPING}


def _tokenizer_settings(tokenizer: Any) -> dict[str, Any]:
    settings = {name: getattr(tokenizer, name, None) for name in _TOKENIZER_SETTINGS}
    pair = tokenizer(untagged("a"), untagged("b"), return_token_type_ids=True)
    return settings | {
        "special tokens": tokenizer.special_tokens_map,
        "outputs": tokenizer.model_input_names,
        "the encoding of a pair": [pair["input_ids"], pair["token_type_ids"]],
        TAGGER_FILE: digest_of(getattr(tokenizer, "tagger_parameters", b"").decode()),
    }


def change_since_export(out: Path, model: Any, tokenizer: Any) -> str | None:
    """Name the first difference between the export in `out` and the model and tokenizer that would be written now."""
    exported = load_saved_tokenizer(str(out.absolute()))
    exported_config = type(model.config).from_pretrained(out)
    if change := first_difference(_config_settings(exported_config), _config_settings(model.config)):
        return change
    if not same_ids(exported, tokenizer):
        return "its tokenizer has another vocabulary or other rules"
    if change := first_difference(_tokenizer_settings(exported), _tokenizer_settings(tokenizer)):
        return f"its tokenizer's {change}"
    if not isinstance(model.config, SetConfig):  # a stock BERT has the grammar settings only in its weights
        folded_tags = f"{model.base_model_prefix}.embeddings.token_type_embeddings.weight"
        with safe_open(out / WEIGHTS, "pt") as weights:
            if not torch.allclose(weights.get_tensor(folded_tags), model.get_parameter(folded_tags), atol=1e-5):
                return "its grammar settings differ"
    return None
