"""The variants of a comparison, each as the configs of fine-tuning jobs."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from set_lm.data.glue_datasets import glue_names
from set_lm.errors import UserError
from set_lm.text.given_annotator import GIVEN
from set_lm.text.shape_annotator import SHAPE

from .config import CompareBioConfig, CompareClassifyConfig, CompareGlueConfig

BASELINE, NO_TAGS = "baseline", "none"
SHUFFLED, GOLD = "shuffled", "gold"
# The settings of each kind of grammar table. The last three are controls; shuffling is left to the data.
_KINDS = {
    "pos": {"grammar": "pos"},
    "dep": {"grammar": "dep"},
    SHUFFLED: {"grammar": "pos"},
    SHAPE: {"grammar": "pos", "tagger": SHAPE},
    GOLD: {"grammar": "pos", "tagger": GIVEN},
}
# The ways to add a table: which kind, how its vectors are fused with the tokens', and where.
TABLE_VARIANTS = list(map("-".join, product(_KINDS, ("add", "concat"), ("input", "output"))))
DEFAULT_VARIANTS = [name for name in TABLE_VARIANTS if name.startswith(("pos", "dep"))]

CompareConfig = CompareGlueConfig | CompareClassifyConfig | CompareBioConfig


def kind_of_table(variant: str) -> str | None:
    return variant.partition("-")[0] if variant in TABLE_VARIANTS else None


def is_other_model(variant: str) -> bool:
    return variant not in (BASELINE, NO_TAGS, *TABLE_VARIANTS)


def models_in(name: str) -> list[str]:
    """Commas separate the models of one recipe, each from its own pretraining seed."""
    models = [name] if Path(name).expanduser().exists() else name.split(",")
    if "" in models or len(set(models)) < len(models):
        raise UserError(f"{name} must name different models, with one comma and no space between them.")
    return models


def variant_configs(config: CompareConfig) -> dict[str, list[CompareConfig]]:
    """For the baseline and each variant, a config for each of its pretrained models."""
    if config.grammar is not None:
        raise UserError("compare takes its grammar from --variants, such as --variants pos-add-input; drop --grammar.")
    if config.teacher:
        raise UserError("compare takes no --teacher. `set-lm finetune` compares a student with and without one.")
    variants = {name: _variant(config, name) for name in [BASELINE, *(config.variants or DEFAULT_VARIANTS)]}
    if len(counts := {len(configs) for configs in variants.values()} - {1}) > 1:
        raise UserError(
            f"Each list of pretrained models must be equally long, but they have {min(counts)} and {max(counts)}."
        )
    return variants


def _variant(config: CompareConfig, name: str) -> list[CompareConfig]:
    changes: dict[str, Any] = {"tasks": glue_names(config.tasks)} if isinstance(config, CompareGlueConfig) else {}
    if name in TABLE_VARIANTS:
        kind, changes["fusion"], changes["at"] = name.split("-")
        changes |= _KINDS[kind]
        if kind == GOLD and isinstance(config, CompareGlueConfig):
            raise UserError(f"{name} needs tags that come with the data, and GLUE has none.")
    elif name == NO_TAGS:
        changes["grammar"] = "none"
    elif "/" not in name and re.match(rf"({'|'.join(_KINDS)})(-|$)", name) and not Path(models_in(name)[0]).exists():
        raise UserError(
            f"{name} is no variant. A variant is none, another model, or a name such as pos-add-input, which joins "
            f"one of {', '.join(_KINDS)}; add or concat; and input or output."
        )
    return [
        replace(config, model=model, **changes) for model in models_in(name if is_other_model(name) else config.model)
    ]
