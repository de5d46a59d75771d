"""`set-lm compare`: does grammar help? Variants by seeds, equally tuned, with honest intervals."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.data.glue_data import read_glue
from set_lm.data.glue_tasks import task_names
from set_lm.data.leaks import ModelView
from set_lm.data.splits import TEST, VALIDATION
from set_lm.errors import UserError
from set_lm.finetuning.bio import read_bio_problem
from set_lm.finetuning.classify import read_labelled
from set_lm.finetuning.config import CompareBioConfig, CompareClassifyConfig, CompareGlueConfig
from set_lm.finetuning.sweep import claimed_for_sweeps, read_predictions, sweep
from set_lm.finetuning.variant import starting_tokenizer
from set_lm.storage.files import digest_of, write_bytes, write_json
from set_lm.tasks.classification import Classification
from set_lm.tasks.task import Prediction, Problem
from set_lm.training.provenance import is_local
from set_lm.training.run_folder import METRICS
from set_lm.training.runtime import Runtime

from .report import render_report

BASELINE, REPORT = "baseline", "report.html"
ZHANG_VARIANTS = list(map("-".join, product(("pos", "dep"), ("add", "concat"), ("input", "output"))))
_RESAMPLES, _EXAMPLES_SHOWN = 2000, 8

CompareConfig = CompareGlueConfig | CompareClassifyConfig | CompareBioConfig


def compare(config: CompareConfig) -> dict[str, Any]:
    runtime, out, configs = Runtime(config.train), Path(config.out).expanduser(), variant_configs(config)
    problem = runtime.on_main(lambda: _read_problem(config))
    # A variant that cannot run is reported before any trains.
    runtime.on_main(lambda: [bool(starting_tokenizer(variant, problem)) for variant in configs.values()])
    with claimed_for_sweeps(config, "variants", {name: (problem, one) for name, one in configs.items()}, runtime):
        summaries = {name: sweep(problem, variant, runtime, name, out) for name, variant in configs.items()}
        folders = {name: Path(variant.out) for name, variant in configs.items()}
        return runtime.on_main(lambda: _conclude(problem, summaries, folders, out))


def _read_problem(config: CompareConfig) -> Problem:
    if isinstance(config, CompareBioConfig):
        return read_bio_problem(config)
    if isinstance(config, CompareClassifyConfig):
        return read_labelled(config)
    if len(config.tasks) != 1:
        raise UserError("Name exactly one GLUE task to compare on.")
    return read_glue(
        task_names(config.tasks)[0], config.data, config.classifier_size, ModelView(config.model, config.max_length)
    )


def variant_configs(config: CompareConfig) -> dict[str, CompareConfig]:
    if config.grammar is not None:
        raise UserError("compare takes its grammar from --variants, such as --variants pos-add-input; drop --grammar.")
    out = Path(config.out).expanduser()
    return {name: _variant(config, name, out) for name in [BASELINE, *(config.variants or ZHANG_VARIANTS)]}


def _variant(config: CompareConfig, name: str, out: Path) -> CompareConfig:
    changes: dict[str, Any] = {"out": str(out / name)}
    if isinstance(config, CompareGlueConfig):
        changes["tasks"] = task_names(config.tasks)
    if name in ZHANG_VARIANTS:
        changes |= dict(zip(("grammar", "fusion", "at"), name.split("-"), strict=True))
    elif name == "none":
        changes["grammar"] = "none"
    elif re.match(r"(pos|dep)(-|$)", name) and not Path(name).exists():
        raise UserError(f"{name} is no variant. The variants are none, {', '.join(ZHANG_VARIANTS)}, or another model.")
    elif name != BASELINE:
        changes |= {"model": name, "out": str(out / f"model-{digest_of(name)[:8]}")}
    return replace(config, **changes)


def paired_interval(by_seed: np.ndarray, resampled: np.ndarray) -> list[float]:
    """A 95% interval for a mean difference, from its value for each seed and on each resampled test set.

    The two noises add. Few seeds estimate their own spread badly, so theirs follows Student's t.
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


def _resampled_means(problem: Problem, split: str, runs: list[list[Prediction]]) -> np.ndarray:
    """The mean score over seeds on each bootstrap sample. Every variant gets the same samples."""
    scorers, size = [problem.reweighted(split, run) for run in runs], len(runs[0])
    generator = np.random.default_rng(0)
    samples = (
        np.bincount(generator.integers(size, size=size), minlength=size).astype(float) for _ in range(_RESAMPLES)
    )
    return np.array([np.mean([scorer(weights) for scorer in scorers]) for weights in samples])


def _examples(problem: Problem, baseline: list[Prediction], variant: list[Prediction]) -> dict[str, Any]:
    """Where one of the two is right and the other wrong. Both counts are given: wins alone would flatter."""
    pairs = [(problem.describe(a), problem.describe(b)[2]) for a, b in zip(baseline, variant, strict=True)]
    won = [(text, gold, theirs) for (text, gold, theirs), ours in pairs if ours == gold != theirs]
    lost = sum(theirs == gold != ours for (_, gold, theirs), ours in pairs)
    return {"won": len(won), "lost": lost, "examples": won[:_EXAMPLES_SHOWN]}


def _closer_examples(problem: Problem, baseline: list[Prediction], variant: list[Prediction]) -> dict[str, Any]:
    """As `_examples`, for a regression: an answer wins by being closer to the right value. The clearest come first."""
    errors = [np.array([abs(one["score"] - one["gold"]) for one in answers]) for answers in (baseline, variant)]
    gains = errors[0] - errors[1]
    clearest = [i for i in np.argsort(-gains, kind="stable")[:_EXAMPLES_SHOWN] if gains[i] > 0]
    examples = [(*problem.describe(baseline[i]), problem.describe(variant[i])[2]) for i in clearest]
    return {"won": int((gains > 0).sum()), "lost": int((gains < 0).sum()), "examples": examples}


def _names_in_report(names: list[str]) -> dict[str, str]:
    """The report is made to be passed on, so a model that was given by its path goes by a number there."""
    local = [name for name in names if name not in (BASELINE, "none", *ZHANG_VARIANTS) and is_local(name)]
    return {name: f"local model {local.index(name) + 1}" if name in local else name for name in names}


def _conclude(problem: Problem, summaries: dict[str, Any], folders: dict[str, Path], out: Path) -> dict[str, Any]:
    split, metric = TEST if TEST in problem.scored_splits else VALIDATION, problem.metric
    is_regression = isinstance(problem, Classification) and not problem.classes
    wins_and_losses = _closer_examples if is_regression else _examples
    variants: dict[str, dict[str, Any]] = {}
    for name, summary in summaries.items():
        runs = [run for run in summary["runs"] if run["lr"] == summary["lr"]]
        predictions = [read_predictions(folders[name] / run["folder"], split) for run in runs]
        scores = np.array([run[split][metric] for run in runs])
        resampled = _resampled_means(problem, split, predictions)
        variants[name] = {"lr": summary["lr"], "scores": scores.tolist(), "mean": scores.mean(), split: summary[split]}
        variants[name] |= {"warnings": summary["warnings"], **problem.details(split, predictions[0])}
        if name == BASELINE:
            base_scores, base_resampled, base_predictions = scores, resampled, predictions[0]
            continue
        interval = paired_interval(scores - base_scores, resampled - base_resampled)
        variants[name] |= {"difference": (scores - base_scores).mean(), "interval": interval}
        variants[name] |= {
            "verdict": verdict(interval, len(runs)),
            **wins_and_losses(problem, base_predictions, predictions[0]),
        }
    comparison = {
        "metric": metric,
        "split": split,
        "examples": len(base_predictions),
        "seeds": len(base_scores),
        "majority_baseline": summaries[BASELINE]["majority_baseline"][split][metric],
        "is_regression": is_regression,
        "overlaps": problem.overlaps,
        "notes": summaries[BASELINE]["notes"],
        "conclusion": _conclusion(variants, len(base_scores), split),
        "variants": variants,
        "names_in_report": _names_in_report(list(variants)),
    }
    renamed = {shown: variants[name] for name, shown in comparison["names_in_report"].items()}
    page = render_report(
        comparison | {"variants": renamed, "conclusion": _conclusion(renamed, len(base_scores), split)}
    )
    write_bytes(out / REPORT, page.encode("utf-8", "replace"))
    write_json(out / METRICS, comparison)
    return comparison


def _conclusion(variants: dict[str, dict[str, Any]], seeds: int, split: str) -> list[str]:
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
    if split == VALIDATION:
        lines.append("There is no labelled test set: these are scores on the dev set, which also chose any rate.")
    return lines
