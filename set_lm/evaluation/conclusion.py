"""What a comparison found, and what it cannot show, in sentences."""

from typing import Any

from set_lm.data.splits import VALIDATION
from set_lm.finetuning.variants import BASELINE, NO_TAGS, is_other_model
from set_lm.progress import points
from set_lm.scoring.differences import HELPS, HURTS, NO_DIFFERENCE, TOO_LITTLE_DATA
from set_lm.scoring.remarks import ADVICE, TFIDF, is_below

_TWIN = "To learn what tags are worth, start from a twin that was pretrained with --model.grammar none."


def conclusion(comparison: dict[str, Any], names: dict[str, str]) -> list[str]:
    """`names` says what to call each variant."""
    lines = [line for at_size in comparison["by_size"] for line in _verdicts(comparison, at_size, names)]
    variants, baselines = comparison["variants"], comparison["baselines"]
    if comparison["seeds"] == 1:
        lines.append("With one seed the intervals cover test-set noise only, so no difference can be trusted.")
    elif any(line.count(TOO_LITTLE_DATA) for line in map(str.lower, lines)):
        lines.append("More seeds, more scored examples or fewer variants would narrow the intervals.")
    if comparison["comparisons"] > 1:
        lines.append(f"The {comparison['comparisons']} intervals of differences are widened to hold together with 95%.")
    if comparison["damaged"]:
        lines.append(f"Removing tags that a model has learned measures damage, and not the worth of grammar. {_TWIN}")
    elif comparison["baseline_reads_tags"] and not all(is_other_model(name) for name in variants if name != BASELINE):
        lines.append(f"The baseline reads tags already, so a table shows only what it adds to those. {_TWIN}")
    if any(is_other_model(name) and one["pretrained_models"] == 1 for name, one in variants.items()):
        lines.append("An interval covers the noise of pretraining only for a side with several pretrained models.")
    if (accuracy := comparison["tagger_accuracy"]) is not None:
        lines.append(f"The tagger gives {points(accuracy)}% of the scored words the data's own tag.")
    elif comparison["has_gold_tags"]:
        lines.append("The data's tags are of another set than the tagger's, so the tagger's accuracy is unknown.")
    if TFIDF in baselines and all(is_below(variant["mean"], baselines[TFIDF]) for variant in variants.values()):
        lines.append(f"Every variant loses to the TF-IDF baseline. {ADVICE}")
    if comparison["split"] == VALIDATION:
        lines.append("There is no labelled test set. Scores are on the dev set, which also chose between any rates.")
    return lines


def titles(comparison: dict[str, Any], names: dict[str, str]) -> dict[str, str]:
    """`names`, with a mark on those that could be misread: as a test of grammar, or as "no variant"."""
    marks = {NO_TAGS: " (no grammar)"} | dict.fromkeys(comparison["damaged"], " (own tags removed)")
    return {name: shown + marks.get(name, "") for name, shown in names.items()}


def verdict_title(verdict: str, margin: float) -> str:
    return f"{verdict} over {100 * margin:g} point{'s' * (margin != 0.01)}" if verdict == NO_DIFFERENCE else verdict


def _verdicts(comparison: dict[str, Any], at_size: dict[str, Any], names: dict[str, str]) -> list[str]:
    found = [
        f"{verdict_title(verdict, comparison['margin']).capitalize()}: {', '.join(chosen)}."
        for verdict in (HELPS, HURTS, NO_DIFFERENCE, TOO_LITTLE_DATA)
        if (chosen := [names[name] for name, one in at_size["variants"].items() if one.get("verdict") == verdict])
    ]
    return (
        [" ".join([f"With {at_size['train_size']:,} training examples.", *found])] if comparison["is_curve"] else found
    )
