"""`set-lm evaluate classify` and `set-lm evaluate bio`: scoring a finished model on labelled data."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

from set_lm.checkpoints.loading import file_fingerprints, model_fingerprint
from set_lm.data.english import check_english
from set_lm.data.given_tags import given_tags_of, unknown_tag_notes
from set_lm.data.leaks import ModelView, copy_groups, overlaps_between
from set_lm.data.splits import TEST, TRAIN, VALIDATION, TextSplit, texts_of
from set_lm.errors import UserError
from set_lm.finetuning.confusion_plot import write_confusion_plots
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.finetuning.summary import write_predictions
from set_lm.prediction.predictor import Predictor, predicting_config
from set_lm.progress import explained
from set_lm.scoring.baselines import AnswersBySplit, baseline_answers, intervals_and_baselines
from set_lm.scoring.remarks import loss_warnings
from set_lm.storage.files import digest_of, write_json
from set_lm.tasks.classification import Classification
from set_lm.tasks.registry import task_class
from set_lm.tasks.span_labelling import SpanLabelling
from set_lm.tasks.task import Answer
from set_lm.training.config import TrainConfig
from set_lm.training.run_folder import METRICS, MODEL_FILES, claimed
from set_lm.training.runtime import Runtime

from .config import EvaluateBioConfig, EvaluateClassifyConfig
from .scored_set import ScoredSet, unknown_label_warnings
from .scored_spans import read_scored_spans
from .scored_texts import read_scored_texts
from .training_data import Unavailable, training_data_of

_COMMANDS: dict[type, str] = {Classification: "evaluate classify", SpanLabelling: "evaluate bio"}


def evaluate(config: EvaluateClassifyConfig | EvaluateBioConfig) -> dict[str, Any]:
    """Returns the contents of `metrics.json`, in which the scored data is the split `test`."""
    runtime = Runtime(TrainConfig(precision="fp32"), trains=False)
    runtime.on_main(lambda: _require_fitting_head(config))
    predictor = Predictor(config.model, tagger=config.tagger)
    data = _read(config, predictor)
    if (tagger := predictor.english_tagger) and runtime.is_main:
        check_english([text[0] for text in texts_of(data.inputs)], Path(config.data).name, tagger, may_go_on=True)
    if config.out is None:
        return _score(config.model, predictor, data, runtime)[0]
    out = Path(config.out).expanduser()
    with claimed(
        out, runtime.on_main(lambda: _identity(config.model, data) | _tags_identity(config, data)), config, runtime
    ):
        metrics, answers = _score(config.model, predictor, data, runtime)
        runtime.on_main(lambda: _write(out, metrics, answers))
    return metrics


def _require_fitting_head(config: EvaluateClassifyConfig | EvaluateBioConfig) -> None:
    found = task_class(predicting_config(config.model), config.model)
    if found is not (SpanLabelling if isinstance(config, EvaluateBioConfig) else Classification):
        remedy = f"Use `set-lm {_COMMANDS[found]}`." if found in _COMMANDS else "Fine-tune it first."
        raise UserError(f"{config.model} is a model for {found.usage.purpose}. {remedy}")


def _read(config: EvaluateClassifyConfig | EvaluateBioConfig, predictor: Any) -> ScoredSet:
    tags = predictor.tag_column(config.tag_column)
    if isinstance(config, EvaluateBioConfig):
        data = read_scored_spans(config, predictor.task, predictor.tokenizer, tags)
    else:
        data = read_scored_texts(config, predictor.task, predictor.model.config.text_columns or [], tags)
    if tags:
        counts = Counter(chain.from_iterable(given_tags_of(data.inputs)))
        data.notes.extend(unknown_tag_notes(predictor.tokenizer.tag_set, counts, Path(config.data).name))
    return data


def _identity(model: str, data: ScoredSet) -> dict[str, Any]:
    """What the results in a folder are about. Those of another model or of other data are never overwritten."""
    return {
        "evaluated model": f"the weights {model_fingerprint(model)}",
        "data": f"the examples {digest_of([texts_of(data.inputs), data.gold])}",
        MODEL_FILES: file_fingerprints(model),
    }


def _tags_identity(config: EvaluateClassifyConfig | EvaluateBioConfig, data: ScoredSet) -> dict[str, Any]:
    given = given_tags_of(data.inputs)
    return {"tags": f"{config.tagger or 'given'} {digest_of(given)}"} if given or config.tagger else {}


def _score(name: str, predictor: Any, data: ScoredSet, runtime: Runtime) -> tuple[dict[str, Any], list[Answer]]:
    with explained(f"Scoring {len(data.gold):,} examples on {runtime}", shown=runtime.is_main):
        logits, notes = predictor.logits(data.inputs, runtime)
    answers = data.for_scoring(data.model_task.decode(data.inputs, logits))
    view = ModelView(name, predictor.max_length) if isinstance(data.inputs, TextSplit) else ModelView(name)
    return runtime.on_main(lambda: _metrics(data, answers, view, notes)), answers


def _metrics(data: ScoredSet, answers: list[Answer], view: ModelView, notes: list[str]) -> dict[str, Any]:
    baselines, overlaps, notes = {}, [], [*data.notes, *notes]
    try:
        trained = training_data_of(view.model)
    except Unavailable as reason:
        notes.insert(0, f"There are no baselines, and no check for texts that the model was trained on, as {reason}.")
    else:
        baselines, overlaps = _baselines(trained, data), _overlaps(trained, data, view)
    scores = data.scoring_task.score(TEST, answers)
    perspective = intervals_and_baselines(data.scoring_task, data.metric, {TEST: [scores]}, baselines)
    del perspective["best_run_intervals"]
    warnings = unknown_label_warnings(data.unknown)
    warnings += [f"The model {scores.details['warning']}."] if "warning" in scores.details else []
    return {
        TEST: scores.metrics,
        **perspective,
        "metric": data.metric,
        "examples": len(answers),
        "unknown_labels": data.unknown,
        "overlaps": overlaps,
        "details": {TEST: scores.details},
        "notes": notes,
        "warnings": warnings + loss_warnings(data.metric, {TEST: scores.metrics}, perspective["baselines"]),
    }


def _baselines(trained: LabelledData, data: ScoredSet) -> dict[str, AnswersBySplit]:
    """The baselines are fitted as in the run, whose dev set chooses their thresholds."""
    splits = {VALIDATION: trained.splits[VALIDATION], TEST: data.inputs}
    answers = baseline_answers(data.model_task, trained.splits[TRAIN], splits, trained.folds)
    return {name: {TEST: data.for_scoring(by_split[TEST])} for name, by_split in answers.items()}


def _overlaps(trained: LabelledData, data: ScoredSet, view: ModelView) -> list[str]:
    """Count the scored texts that the model was trained on, or that helped to choose it."""
    splits = [TRAIN] if trained.folds else [TRAIN, VALIDATION]  # with folds, the dev rows are training rows too
    seen = {split: texts_of(trained.splits[split]) for split in splits}
    groups = copy_groups(seen | {TEST: texts_of(data.inputs)}, view)
    return [line for split in seen for line in overlaps_between({split: groups[split], TEST: groups[TEST]})]


def _write(out: Path, metrics: dict[str, Any], answers: list[Answer]) -> None:
    write_predictions(out, TEST, answers)
    write_confusion_plots(out, metrics["details"])
    write_json(out / METRICS, metrics)
