"""The variants of a comparison, each as the config of a fine-tuning job."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from set_lm.data.glue_datasets import glue_names
from set_lm.errors import UserError
from set_lm.storage.files import digest_of

from .config import CompareBioConfig, CompareClassifyConfig, CompareGlueConfig

BASELINE = "baseline"
# The eight ways to add a grammar table: which labels, how they are fused with the tokens, and where.
TABLE_VARIANTS = list(map("-".join, product(("pos", "dep"), ("add", "concat"), ("input", "output"))))

CompareConfig = CompareGlueConfig | CompareClassifyConfig | CompareBioConfig


def variant_configs(config: CompareConfig) -> dict[str, CompareConfig]:
    if config.grammar is not None:
        raise UserError("compare takes its grammar from --variants, such as --variants pos-add-input; drop --grammar.")
    if config.teacher:
        raise UserError("compare takes no --teacher. `set-lm finetune` compares a student with and without one.")
    out = Path(config.out).expanduser()
    return {name: _variant(config, name, out) for name in [BASELINE, *(config.variants or TABLE_VARIANTS)]}


def _variant(config: CompareConfig, name: str, out: Path) -> CompareConfig:
    changes: dict[str, Any] = {"out": str(out / name)}
    if isinstance(config, CompareGlueConfig):
        changes["tasks"] = glue_names(config.tasks)
    if name in TABLE_VARIANTS:
        changes |= dict(zip(("grammar", "fusion", "at"), name.split("-"), strict=True))
    elif name == "none":
        changes["grammar"] = "none"
    elif re.match(r"(pos|dep)(-|$)", name) and not Path(name).exists():
        raise UserError(f"{name} is no variant. The variants are none, {', '.join(TABLE_VARIANTS)}, or another model.")
    elif name != BASELINE:
        changes |= {"model": name, "out": str(out / f"model-{digest_of(name)[:8]}")}
    return replace(config, **changes)
