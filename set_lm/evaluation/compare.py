"""`set-lm compare`: fine-tune each variant with the same seeds and rates, and test whether it beats the baseline."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.loading import load_config
from set_lm.checkpoints.tag_sets import Tagging
from set_lm.data.given_tags import given_tags_of, given_words_of
from set_lm.data.splits import TEST, VALIDATION
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.finetuning.readers import read_data
from set_lm.finetuning.starting_point import starting_tokenizer
from set_lm.finetuning.sweep import claimed_for_sweeps, sweep
from set_lm.finetuning.variants import (
    BASELINE,
    GOLD,
    NO_TAGS,
    SHUFFLED,
    CompareConfig,
    is_other_model,
    kind_of_table,
    models_in,
    variant_configs,
)
from set_lm.progress import silenced
from set_lm.scoring.remarks import MAJORITY
from set_lm.storage.files import write_bytes, write_json
from set_lm.text.annotator import GRAMMAR_IDS
from set_lm.text.given_annotator import GIVEN
from set_lm.text.shape_annotator import SHAPE
from set_lm.text.tagged_text import NO_TAG
from set_lm.training.provenance import is_local, public_name
from set_lm.training.run_folder import METRICS
from set_lm.training.runtime import Runtime

from .conclusion import conclusion, titles
from .judging import Finished, Standard, judge
from .report import render_report
from .tables import csv_table, tex_table
from .trials import plan_trials

REPORT = "report.html"


def compare(config: CompareConfig) -> dict[str, Any]:
    """Returns the contents of `metrics.json`."""
    runtime, out, variants = Runtime(config.train), Path(config.out).expanduser(), variant_configs(config)
    # With a gold variant, the data is read with its tags. The other variants get the same words, and ignore those tags.
    reader = next((configs for name, configs in variants.items() if kind_of_table(name) == GOLD), variants[BASELINE])
    data = runtime.on_main(lambda: read_data(reader[0]))
    trials = plan_trials(config, variants, data)
    # Report a variant that cannot run before any of them trains.
    runtime.on_main(
        lambda: [bool(starting_tokenizer(one, data.task, data.splits)) for one in chain(*variants.values())]
    )
    with claimed_for_sweeps(config, "variants", {one.label: (one.data, one.config) for one in trials}, runtime):
        finished = [(one, sweep(one.data, one.config, runtime, one.label, out)) for one in trials]
        return runtime.on_main(lambda: _write(_conclude(config, data, finished), out))


def _conclude(config: CompareConfig, data: LabelledData, finished: Finished) -> dict[str, Any]:
    split = TEST if TEST in data.scored_splits else VALIDATION
    names, sizes = (list(dict.fromkeys(getattr(one, key) for one, _ in finished)) for key in ("variant", "train_size"))
    standard = Standard(data, split, max((len(names) - 1) * len(sizes), 1), config.margin / 100)
    by_size = [judge([one for one in finished if one[0].train_size == size], standard) for size in sizes]
    (first, summary), largest = finished[0], by_size[-1]
    shape, has_gold_tags = load_config(first.config.model), GOLD in map(kind_of_table, names)
    comparison = {
        "model": ", ".join(dict.fromkeys(map(public_name, models_in(config.model)))),
        "shape": f"{shape.num_hidden_layers} layers of width {shape.hidden_size}",
        "data": data.description,
        "metric": data.metric,
        "split": split,
        "examples": len(data.splits[split]),
        "seeds": len(largest["variants"][BASELINE]["scores"]),
        "margin": standard.margin,
        "comparisons": standard.comparisons,
        "is_curve": bool(config.train_sizes),
        **largest,
        "majority_baseline": largest["baselines"][MAJORITY],
        "by_size": by_size,
        "baseline_reads_tags": shape.reads_tags,
        "damaged": [name for name in names if shape.uses_grammar and _drops_own_tags(name, first.config.model, data)],
        "has_gold_tags": has_gold_tags and config.tagger != GIVEN,
        "tagger_accuracy": _tagger_accuracy(first.config, data, split) if has_gold_tags else None,
        "overlaps": data.overlaps,
        "notes": summary["notes"],
        "names_in_report": _names_in_report(names),
    }
    return comparison | {"conclusion": conclusion(comparison, titles(comparison, {name: name for name in names}))}


def _drops_own_tags(variant: str, model: str, data: LabelledData) -> bool:
    if kind_of_table(variant) == GOLD:
        given = Counter(chain.from_iterable(given_tags_of(data.trained_on)))
        return not Tagging.saved_with(model).knows_tags_of(GIVEN, given)
    is_other_kind = kind_of_table(variant) in (SHUFFLED, SHAPE) and load_config(model).reads_tags
    return variant == NO_TAGS or is_other_kind


def _tagger_accuracy(baseline: CompareConfig, data: LabelledData, split: str) -> float | None:
    """The share of the scored words to which the tagger of a pos variant gives the data's tag, if their sets match."""
    with silenced():
        tokenizer = starting_tokenizer(replace(baseline, grammar="pos"), data.task, data.splits)
    gold = list(chain.from_iterable(given_tags_of(data.splits[split])))
    if tokenizer.tagger == GIVEN or not tokenizer.tag_set.covers(Counter(gold)):
        return None
    found = tokenizer.annotator.tag_words(given_words_of(data.splits[split]))[GRAMMAR_IDS][:-1]
    return float(np.mean((found == tokenizer.tag_set.ids_of(gold))[np.array(gold) != NO_TAG]))


def _names_in_report(names: list[str]) -> dict[str, str]:
    """People share the report, so it must not show local paths. It calls such models "local model N"."""
    local = [name for name in names if is_other_model(name) and any(map(is_local, models_in(name)))]
    return {name: f"local model {local.index(name) + 1}" if name in local else name for name in names}


def _write(comparison: dict[str, Any], out: Path) -> dict[str, Any]:
    tex = tex_table(comparison, titles(comparison, comparison["names_in_report"]))
    for name, text in ((REPORT, render_report(comparison)), ("table.csv", csv_table(comparison)), ("table.tex", tex)):
        write_bytes(out / name, text.encode("utf-8", "replace"))
    write_json(out / METRICS, comparison)
    return comparison
