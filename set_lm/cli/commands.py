"""The commands. Jobs are named and not imported, so that help and usage errors need no heavy library."""

from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from set_lm.corpus.config import InspectConfig, PrepareConfig
from set_lm.evaluation.config import BlimpConfig
from set_lm.export.config import ExportConfig
from set_lm.finetuning import config as finetuning
from set_lm.prediction.config import PredictConfig
from set_lm.pretraining.config import PretrainConfig


def function_named(name: str) -> Any:
    """Import a function of ours, given as module:function."""
    module, function = name.split(":")
    return getattr(import_module(f"set_lm.{module}"), function)


@dataclass(frozen=True)
class Command:
    config: type
    job: str  # module:function, which takes the config
    show: str | None  # the function of `printing` that takes the config and the job's result
    arguments: dict[str, dict[str, Any]] = field(default_factory=dict)  # fields that are no plain options
    is_run: bool = False  # whether its --out is a run's folder, which the same command resumes
    unused_options: str | None = None  # module:function, which names the options that have nothing to act on

    @property
    def presets(self) -> str | None:
        """The folder under configs/ that --config looks in."""
        return getattr(self.config, "PRESET_FOLDER", None)

    @property
    def base_preset(self) -> str | None:
        """Supplies what --config leaves unset."""
        return getattr(self.config, "BASE_PRESET", None)


_TASKS = {"tasks": {"nargs": "*", "metavar": "TASK"}}
_VARIANTS = {"--variants": {"nargs": "+", "metavar": "VARIANT", "default": []}}
_COMPARE = ("evaluation.compare:compare", "show_comparison")
_finetuning = partial(Command, is_run=True, unused_options="finetuning.unused_options:unused_options")

COMMANDS = {
    "prepare": Command(
        PrepareConfig,
        "corpus.prepare:prepare",
        "show_prepared",
        {"sources": {"nargs": "+", "metavar": "SOURCE"}, "--encoding": {"action": "append", "default": []}},
    ),
    "inspect": Command(InspectConfig, "corpus.inspection:open_corpus", "show_corpus", {"corpus": {"metavar": "DIR"}}),
    "pretrain": Command(
        PretrainConfig,
        "pretraining.pretrain:pretrain",
        "show_pretraining",
        is_run=True,
        unused_options="pretraining.unused_options:unused_options",
    ),
    "evaluate blimp": Command(BlimpConfig, "evaluation.blimp:evaluate_blimp", "show_blimp", is_run=True),
    "finetune glue": _finetuning(finetuning.GlueConfig, "finetuning.glue:finetune_glue", "show_scores", _TASKS),
    "finetune classify": _finetuning(
        finetuning.ClassifyConfig, "finetuning.classify:finetune_classifier", "show_scores"
    ),
    "finetune bio": _finetuning(finetuning.BioConfig, "finetuning.bio:finetune_bio", "show_scores"),
    "compare glue": _finetuning(finetuning.CompareGlueConfig, *_COMPARE, _TASKS | _VARIANTS),
    "compare classify": _finetuning(finetuning.CompareClassifyConfig, *_COMPARE, _VARIANTS),
    "compare bio": _finetuning(finetuning.CompareBioConfig, *_COMPARE, _VARIANTS),
    "predict": Command(
        PredictConfig,
        "prediction.stream:predict",
        None,
        {"model": {"metavar": "MODEL"}, "file": {"nargs": "?", "metavar": "FILE"}},
    ),
    "export": Command(ExportConfig, "export.export:export", "show_export", {"model": {"metavar": "MODEL"}}),
}
