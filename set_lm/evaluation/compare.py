"""`set-lm compare`: fine-tune each variant with the same seeds and rates, and test whether it beats the baseline."""

from pathlib import Path
from typing import Any

import numpy as np

from set_lm.data.splits import TEST, VALIDATION
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.finetuning.readers import read_data
from set_lm.finetuning.starting_point import starting_tokenizer
from set_lm.finetuning.summary import baselines_of, read_predictions
from set_lm.finetuning.sweep import claimed_for_sweeps, sweep
from set_lm.finetuning.variants import BASELINE, TABLE_VARIANTS, CompareConfig, variant_configs
from set_lm.scoring.intervals import mean_over_runs, resampled_scores, score_intervals
from set_lm.scoring.remarks import ADVICE, MAJORITY, TFIDF, is_below, stored_baselines
from set_lm.storage.files import write_bytes, write_json
from set_lm.tasks.task import Answer, FinetuningTask
from set_lm.training.provenance import is_local
from set_lm.training.run_folder import METRICS
from set_lm.training.runtime import Runtime

from .report import render_report

REPORT = "report.html"
_EXAMPLES_SHOWN = 8


def compare(config: CompareConfig) -> dict[str, Any]:
    """Returns the contents of `metrics.json`."""
    runtime, out, configs = Runtime(config.train), Path(config.out).expanduser(), variant_configs(config)
    data = runtime.on_main(lambda: read_data(config))
    # Report a variant that cannot run before any of them trains.
    runtime.on_main(lambda: [bool(starting_tokenizer(variant, data.task, data.splits)) for variant in configs.values()])
    with claimed_for_sweeps(config, "variants", {name: (data, one) for name, one in configs.items()}, runtime):
        summaries = {name: sweep(data, variant, runtime, name, out) for name, variant in configs.items()}
        folders = {name: Path(variant.out) for name, variant in configs.items()}
        return runtime.on_main(lambda: _conclude(data, summaries, folders, out))


def paired_interval(by_seed: np.ndarray, resampled: np.ndarray) -> list[float]:
    """A 95% interval for a mean difference, from its value for each seed and on each resampled test set.

    The interval adds the noise of the test set to that of the seeds. A few seeds give only a rough estimate of their
    own spread, so their noise is drawn from Student's t.
    """
    noise = np.tile(resampled - resampled.mean(), 20)
    if (seeds := len(by_seed)) > 1:
        noise += np.random.default_rng(0).standard_t(seeds - 1, len(noise)) * by_seed.std(ddof=1) / seeds**0.5
    return (by_seed.mean() + np.quantile(noise, [0.025, 0.975])).tolist()


def verdict(interval: list[float], seeds: int) -> str:
    if interval[0] <= 0 <= interval[1]:
        return "within noise"
    if seeds == 1:
        return "unclear: one seed"
    return "better" if interval[0] > 0 else "worse"


def _wins_and_losses(task: FinetuningTask, split: str, baseline: list[Answer], variant: list[Answer]) -> dict[str, Any]:
    """Count the examples where the variant's error is smaller or larger than the baseline's, and list the best wins."""
    before, after = task.score(split, baseline), task.score(split, variant)
    gains = before.errors.astype(float) - after.errors
    clearest = [i for i in np.argsort(-gains, kind="stable")[:_EXAMPLES_SHOWN] if gains[i] > 0]
    examples: list[tuple[str, ...]] = [task.describe(baseline[i]) for i in clearest]
    if before.is_regression:  # elsewhere the winning answer is the right one, which is listed already
        examples = [(*example, task.describe(variant[i])[2]) for example, i in zip(examples, clearest, strict=True)]
    return {"won": int((gains > 0).sum()), "lost": int((gains < 0).sum()), "examples": examples}


def _names_in_report(names: list[str]) -> dict[str, str]:
    """People share the report, so it must not show local paths. It calls such models "local model N"."""
    local = [name for name in names if name not in (BASELINE, "none", *TABLE_VARIANTS) and is_local(name)]
    return {name: f"local model {local.index(name) + 1}" if name in local else name for name in names}


def _baseline_scores(data: LabelledData, summary: dict[str, Any], split: str) -> dict[str, float]:
    """The main metric of each baseline. They are fitted only if version 0.1.0 wrote the summary, without them."""
    if "baselines" not in summary:
        answers = baselines_of(data)
        summary = {
            "baselines": {name: {split: data.task.score(split, answers[name][split]).metrics} for name in answers}
        }
    return {name: scores[split][data.metric] for name, scores in stored_baselines(summary).items()}


def _conclude(data: LabelledData, summaries: dict[str, Any], folders: dict[str, Path], out: Path) -> dict[str, Any]:
    """Compare each variant's runs at its best rate with the baseline's, and write the results."""
    split, metric = TEST if TEST in data.scored_splits else VALIDATION, data.metric
    variants: dict[str, dict[str, Any]] = {}
    for name, summary in summaries.items():
        runs = [run for run in summary["runs"] if run["lr"] == summary["lr"]]
        predictions = [read_predictions(folders[name] / run["folder"], split) for run in runs]
        scores = np.array([run[split][metric] for run in runs])
        scored = [data.task.score(split, answers) for answers in predictions]
        by_metric = mean_over_runs([resampled_scores(run, [metric]) for run in scored])
        resampled = by_metric[metric]
        variants[name] = {"lr": summary["lr"], "scores": scores.tolist(), "mean": scores.mean(), split: summary[split]}
        variants[name]["score_interval"] = score_intervals(scored, by_metric)[metric]
        variants[name] |= {"warnings": summary["warnings"], **scored[0].details}
        if name == BASELINE:
            base_scores, base_resampled, base_predictions = scores, resampled, predictions[0]
            continue
        interval = paired_interval(scores - base_scores, resampled - base_resampled)
        variants[name] |= {"difference": (scores - base_scores).mean(), "interval": interval}
        variants[name]["verdict"] = verdict(interval, len(runs))
        variants[name] |= _wins_and_losses(data.task, split, base_predictions, predictions[0])
    seeds, baselines = len(base_scores), _baseline_scores(data, summaries[BASELINE], split)
    comparison = {
        "metric": metric,
        "split": split,
        "examples": len(base_predictions),
        "seeds": seeds,
        "majority_baseline": baselines[MAJORITY],
        "baselines": baselines,
        "is_regression": scored[0].is_regression,
        "overlaps": data.overlaps,
        "notes": summaries[BASELINE]["notes"],
        "conclusion": _conclusion(variants, seeds, split, baselines),
        "variants": variants,
        "names_in_report": _names_in_report(list(variants)),
    }
    renamed = {shown: variants[name] for name, shown in comparison["names_in_report"].items()}
    conclusion = _conclusion(renamed, seeds, split, baselines)
    page = render_report(comparison | {"variants": renamed, "conclusion": conclusion})
    write_bytes(out / REPORT, page.encode("utf-8", "replace"))
    write_json(out / METRICS, comparison)
    return comparison


def _conclusion(variants: dict[str, dict[str, Any]], seeds: int, split: str, baselines: dict[str, float]) -> list[str]:
    lines = [
        f"{outcome.capitalize()} than the baseline: {', '.join(names)}."
        for outcome in ("better", "worse")
        if (names := [name for name, variant in variants.items() if variant.get("verdict") == outcome])
    ]
    if lines and len(variants) > 2:
        lines.append(f"Of {len(variants) - 1} intervals at 95%, one may miss by chance; confirm with new seeds.")
    if seeds == 1:
        lines.append("With one seed the intervals cover test-set noise only, so no difference can be trusted.")
    elif not lines:
        lines.append("No variant differs from the baseline by more than seed and test-set noise.")
    if TFIDF in baselines and all(is_below(variant["mean"], baselines[TFIDF]) for variant in variants.values()):
        lines.append(f"Every variant loses to the TF-IDF baseline. {ADVICE}")
    if split == VALIDATION:
        lines.append("There is no labelled test set. Scores are on the dev set, which also chose between any rates.")
    return lines
