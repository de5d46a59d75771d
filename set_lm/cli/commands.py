"""The commands. Jobs are named and not imported, so that help and usage errors need no heavy library."""

from dataclasses import dataclass, field
from typing import Any

from set_lm.corpus.config import InspectConfig, PrepareConfig
from set_lm.export.config import ExportConfig
from set_lm.finetuning import config as finetuning
from set_lm.prediction.config import PredictConfig
from set_lm.pretraining.config import BlimpConfig, PretrainConfig


@dataclass(frozen=True)
class Command:
    config: type
    job: str  # module:function, which takes the config
    show: str | None  # the function of `printing` that takes the config and the job's result
    arguments: dict[str, dict[str, Any]] = field(default_factory=dict)  # fields that are no plain options
    presets: str | None = None  # the folder under configs/ that --config looks in
    base_preset: str | None = None  # supplies what --config leaves unset


_TASKS = {"tasks": {"nargs": "*", "metavar": "TASK"}}
_VARIANTS = {"--variants": {"nargs": "+", "metavar": "VARIANT", "default": []}}
_COMPARE = ("finetuning.compare:compare", "show_comparison")

COMMANDS = {
    "prepare": Command(
        PrepareConfig,
        "corpus.prepare:prepare",
        "show_prepared",
        {"sources": {"nargs": "+", "metavar": "SOURCE"}, "--encoding": {"action": "append", "default": []}},
    ),
    "inspect": Command(InspectConfig, "corpus.inspection:open_corpus", "show_corpus", {"corpus": {"metavar": "DIR"}}),
    "pretrain": Command(PretrainConfig, "pretraining.pretrain:pretrain", "show_pretraining", {}, "pretrain", "set-6m"),
    "evaluate blimp": Command(BlimpConfig, "pretraining.blimp:evaluate_blimp", "show_blimp"),
    "finetune glue": Command(finetuning.GlueConfig, "finetuning.glue:finetune_glue", "show_scores", _TASKS, "classify"),
    "finetune classify": Command(
        finetuning.ClassifyConfig, "finetuning.classify:finetune_classifier", "show_scores", {}, "classify"
    ),
    "finetune bio": Command(
        finetuning.BioConfig, "finetuning.bio.finetune:finetune_bio", "show_scores", {}, "bio", "default"
    ),
    "compare glue": Command(finetuning.CompareGlueConfig, *_COMPARE, _TASKS | _VARIANTS, "classify"),
    "compare classify": Command(finetuning.CompareClassifyConfig, *_COMPARE, _VARIANTS, "classify"),
    "compare bio": Command(finetuning.CompareBioConfig, *_COMPARE, _VARIANTS, "bio", "default"),
    "predict": Command(
        PredictConfig,
        "prediction.stream:predict",
        None,
        {"model": {"metavar": "MODEL"}, "file": {"nargs": "?", "metavar": "FILE"}},
    ),
    "export": Command(ExportConfig, "export.export:export", "show_export", {"model": {"metavar": "MODEL"}}),
}
