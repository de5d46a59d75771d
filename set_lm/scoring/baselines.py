"""The baselines of a task, and how a model's answers compare with theirs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from set_lm.data.splits import TextSplit
from set_lm.progress import explained
from set_lm.tasks.task import Answer, FinetuningTask, Scores

from .intervals import central_interval, mean_over_runs, resampled_scores, score_intervals
from .remarks import MAJORITY, TFIDF

AnswersBySplit = dict[str, list[Answer]]


def baseline_answers(
    task: Any, train: Any, splits: dict[str, Any], folds: Sequence[np.ndarray] = ()
) -> dict[str, AnswersBySplit]:
    """Fit each of the task's baselines on `train`, and return its answers to `splits` under its name.

    With `folds`, which are masks of `train`, the dev set is their rows. TF-IDF is fitted anew without each fold.
    """
    answers = {MAJORITY: {name: task.majority(train, split) for name, split in splits.items()}}
    if isinstance(train, TextSplit):
        with explained(f"Fitting the TF-IDF baseline on {len(train.texts):,} rows"):
            from .tfidf_baseline import tfidf_answers  # it imports scikit-learn, which spans do not need

            answers[TFIDF] = tfidf_answers(task, train, splits, folds)
    return answers


def intervals_and_baselines(
    task: FinetuningTask, metric: str, runs: dict[str, list[Scores]], baselines: dict[str, AnswersBySplit]
) -> dict[str, Any]:
    """The entries of `metrics.json` that put the mean score of `runs`, which are given by split, in perspective.

    In each split's list, the run whose model is kept comes first. `metric` is the main one.
    """
    entries: dict[str, Any] = {"intervals": {}, "best_run_intervals": {}, "lead_over_tfidf": {}}
    entries["baselines"] = {name: {} for name in baselines}
    for split, scores in runs.items():
        by_run = [resampled_scores(run, run.metrics) for run in scores]
        resampled = mean_over_runs(by_run)
        entries["intervals"][split] = score_intervals(scores, resampled)
        entries["best_run_intervals"][split] = score_intervals(scores[:1], by_run[0])
        theirs = {name: task.score(split, answers[split]) for name, answers in baselines.items()}
        for name in baselines:
            entries["baselines"][name][split] = theirs[name].metrics
        if tfidf := theirs.get(TFIDF):
            entries["lead_over_tfidf"][split] = {
                "difference": sum(run.metrics[metric] - tfidf.metrics[metric] for run in scores) / len(scores),
                "interval": central_interval(resampled[metric] - resampled_scores(tfidf, [metric])[metric]),
            }
    return entries
