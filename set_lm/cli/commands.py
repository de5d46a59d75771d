"""The commands. Their jobs are imported only when they run, so that help and usage errors come at once."""

from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from set_lm.corpus.config import InspectConfig, PrepareConfig
from set_lm.corpus.vocabulary.config import VocabularyConfig
from set_lm.evaluation.config import BlimpConfig, EvaluateBioConfig, EvaluateClassifyConfig
from set_lm.export.config import ExportConfig
from set_lm.finetuning import config as finetuning
from set_lm.prediction.config import PredictConfig
from set_lm.pretraining.config import PretrainConfig


def function_named(name: str) -> Any:
    """Import a function of this package, given as module:function."""
    module, function = name.split(":")
    return getattr(import_module(f"set_lm.{module}"), function)


@dataclass(frozen=True)
class Command:
    config: type  # the dataclass of its settings, whose docstring is its help
    job: str  # the function that takes the config, as module:function
    show: str | None  # the function in `printing` that takes the config and the job's result
    main_options: str  # the few that most users need, which --help lists first
    positionals: dict[str, str] = field(default_factory=dict)  # the settings given by position, and their names in help
    is_run: bool = False  # whether its --out is a run's folder, which the same command resumes
    uses_runtime: bool = False  # whether it sets up devices and precision as a run does, although it is none
    unused_options: str | None = None  # the function that finds options without effect, as module:function
    job_with_teacher: str | None = None  # the function that takes the place of `job` if there is a --teacher

    def job_for(self, config: Any) -> Any:
        return function_named(self.job_with_teacher if self.job_with_teacher and config.teacher else self.job)


_TASKS = {"tasks": "[TASK...]"}
_TUNE_OPTIONS = "model data out config train.epochs train.lr seeds"
_COMPARE = ("evaluation.compare:compare", "show_comparison", f"{_TUNE_OPTIONS} variants train_sizes")
_EVALUATE = ("evaluation.evaluate:evaluate", "show_evaluation", "model data out text_column label_column")
_sweeping = partial(Command, is_run=True, unused_options="finetuning.unused_options:unused_options")
_finetuning = partial(_sweeping, job_with_teacher="distillation.distil:distil")

COMMANDS = {
    "vocabulary": Command(
        VocabularyConfig,
        "corpus.vocabulary.vocabulary:build_vocabulary",
        "show_vocabulary",
        "size out extend cased",
        {"sources": "SOURCE..."},
    ),
    "prepare": Command(
        PrepareConfig, "corpus.prepare:prepare", "show_prepared", "out column max_words", {"sources": "SOURCE..."}
    ),
    "inspect": Command(InspectConfig, "corpus.inspection:open_corpus", "show_corpus", "figure", {"corpus": "DIR"}),
    "pretrain": Command(
        PretrainConfig,
        "pretraining.pretrain:pretrain",
        "show_pretraining",
        "data out config train.steps train.batch_size dry_run",
        is_run=True,
        unused_options="pretraining.unused_options:unused_options",
    ),
    "evaluate blimp": Command(
        BlimpConfig, "evaluation.blimp:evaluate_blimp", "show_blimp", "model data out", is_run=True
    ),
    "evaluate classify": Command(EvaluateClassifyConfig, *_EVALUATE, uses_runtime=True),
    "evaluate bio": Command(EvaluateBioConfig, *_EVALUATE, uses_runtime=True),
    "finetune glue": _finetuning(
        finetuning.GlueConfig, "finetuning.glue:finetune_glue", "show_scores", _TUNE_OPTIONS, _TASKS
    ),
    "finetune classify": _finetuning(
        finetuning.ClassifyConfig,
        "finetuning.finetune:finetune",
        "show_scores",
        f"{_TUNE_OPTIONS} text_column label_column",
    ),
    "finetune bio": _finetuning(finetuning.BioConfig, "finetuning.finetune:finetune", "show_scores", _TUNE_OPTIONS),
    "compare glue": _sweeping(finetuning.CompareGlueConfig, *_COMPARE, _TASKS),
    "compare classify": _sweeping(finetuning.CompareClassifyConfig, *_COMPARE),
    "compare bio": _sweeping(finetuning.CompareBioConfig, *_COMPARE),
    "predict": Command(
        PredictConfig, "prediction.stream:predict", None, "out top_k", {"model": "MODEL", "file": "[FILE]"}
    ),
    "export": Command(ExportConfig, "export.export:export", "show_export", "out format int8 push", {"model": "MODEL"}),
}
