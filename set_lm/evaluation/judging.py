"""Comparing the finished runs of each variant with the baseline's, at one size of the training set."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from set_lm.finetuning.labelled_data import LabelledData
from set_lm.finetuning.summary import baselines_of, read_predictions
from set_lm.finetuning.variants import BASELINE
from set_lm.scoring.differences import paired_interval, verdict
from set_lm.scoring.intervals import mean_over_runs, resampled_scores, score_intervals
from set_lm.scoring.remarks import stored_baselines
from set_lm.tasks.task import Answer, Scores

from .trials import Trial

_EXAMPLES_SHOWN = 8
Finished = list[tuple[Trial, dict[str, Any]]]  # trials, each with the summary of its sweep


class Standard(NamedTuple):
    """What all verdicts of a comparison share."""

    data: LabelledData
    split: str
    comparisons: int  # how many intervals must hold together
    margin: float


@dataclass
class _Runs:
    """A variant's runs at their best rate, in the order of their seeds."""

    finished: Finished
    standard: Standard

    @cached_property
    def answers(self) -> list[list[Answer]]:
        return [
            read_predictions(Path(trial.config.out) / run["folder"], self.standard.split)
            for trial, summary in self.finished
            for run in summary["runs"]
            if run["lr"] == summary["lr"]
        ]

    @cached_property
    def scored(self) -> list[Scores]:
        return [self.standard.data.task.score(self.standard.split, answers) for answers in self.answers]

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([one.metrics[self.standard.data.metric] for one in self.scored])

    @cached_property
    def resampled(self) -> np.ndarray:
        metric = self.standard.data.metric
        return mean_over_runs([resampled_scores(run, [metric]) for run in self.scored])[metric]

    @property
    def models(self) -> int:
        return len({trial.config.model for trial, _ in self.finished})

    def described(self) -> dict[str, Any]:
        metric, split, summaries = self.standard.data.metric, self.standard.split, [one for _, one in self.finished]
        return {
            "lr": mode(summary["lr"] for summary in summaries),
            "scores": self.scores.tolist(),
            "mean": float(self.scores.mean()),
            "spread": float(self.scores.std(ddof=1)) if len(self.scores) > 1 else None,
            split: {name: float(np.mean([one[split][name] for one in summaries])) for name in summaries[0][split]},
            "score_interval": score_intervals(self.scored, {metric: self.resampled})[metric],
            "pretrained_models": self.models,
            "warnings": list(dict.fromkeys(warning for summary in summaries for warning in summary["warnings"])),
            **self.scored[0].details,
        }


def judge(finished: Finished, standard: Standard) -> dict[str, Any]:
    """`finished` holds all trials of one size."""
    names = dict.fromkeys(trial.variant for trial, _ in finished)
    runs = {name: _Runs([one for one in finished if one[0].variant == name], standard) for name in names}
    variants = {name: own.described() for name, own in runs.items()}
    for name in names.keys() - {BASELINE}:
        variants[name] |= _difference(runs[BASELINE], runs[name]) | _wins_and_losses(runs[BASELINE], runs[name])
    by_subset = [_baseline_scores(trial.data, summary, standard.split) for trial, summary in runs[BASELINE].finished]
    baselines = {name: float(np.mean([one[name] for one in by_subset])) for name in by_subset[0]}
    return {"train_size": finished[0][0].train_size, "variants": variants, "baselines": baselines}


def _difference(baseline: _Runs, variant: _Runs) -> dict[str, Any]:
    """Runs from one pretrained model share its luck. So if there are several, each counts as one repeat."""
    by_repeat, standard = variant.scores - baseline.scores, baseline.standard
    if (models := max(baseline.models, variant.models)) > 1:
        by_repeat = by_repeat.reshape(-1, models).mean(0)
    interval = paired_interval(by_repeat, variant.resampled - baseline.resampled, standard.comparisons)
    judgement = verdict(interval, len(by_repeat), standard.margin)
    return {"difference": float(by_repeat.mean()), "interval": interval, "verdict": judgement}


def _wins_and_losses(baseline: _Runs, variant: _Runs) -> dict[str, Any]:
    """On how many examples the variant's error is smaller or larger, and what each kind is worth, in an average run.

    The wins are worth what the baseline would gain from them alone. With the losses' worth, that makes the difference.
    """
    task, metric, split = baseline.standard.data.task, baseline.standard.data.metric, baseline.standard.split
    gains = [
        ours.errors.astype(float) - theirs.errors for ours, theirs in zip(baseline.scored, variant.scored, strict=True)
    ]
    with_wins = [
        task.score(split, [new if gain > 0 else old for old, new, gain in zip(*run, strict=True)]).metrics[metric]
        for run in zip(baseline.answers, variant.answers, gains, strict=True)
    ]
    clearest = [i for i in np.argsort(-gains[0], kind="stable")[:_EXAMPLES_SHOWN] if gains[0][i] > 0]
    return {
        "won": float(np.greater(gains, 0).sum(1).mean()),
        "lost": float(np.less(gains, 0).sum(1).mean()),
        "worth_of_wins": float(np.mean(with_wins - baseline.scores)),
        "worth_of_losses": float(np.mean(variant.scores - with_wins)),
        "examples": [
            (*task.describe(baseline.answers[0][i]), task.describe(variant.answers[0][i])[2]) for i in clearest
        ],
    }


def _baseline_scores(data: LabelledData, summary: dict[str, Any], split: str) -> dict[str, float]:
    """The main metric of each baseline. They are fitted only if version 0.1.0 wrote the summary, without them."""
    if "baselines" not in summary:
        answers = baselines_of(data)
        summary = {
            "baselines": {name: {split: data.task.score(split, answers[name][split]).metrics} for name in answers}
        }
    return {name: scores[split][data.metric] for name, scores in stored_baselines(summary).items()}
