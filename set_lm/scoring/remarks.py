"""The words in which the terminal, the model card and the report speak of baselines and intervals."""

from typing import Any

from set_lm.progress import ERROR_METRICS, points, shown_score

MAJORITY, TFIDF = "majority", "tfidf"
BASELINE_TITLES = {TFIDF: "TF-IDF baseline", MAJORITY: "majority baseline"}
ADVICE = (
    "To beat the TF-IDF baseline, try a larger or longer pretrained --model, a choice of rates such as "
    "--train.lr 3e-5,1e-4,3e-4, more --train.epochs, or more labelled rows. If none helps, a linear model on TF-IDF "
    "features is the better and cheaper choice for this data."
)


def stored_baselines(metrics: dict[str, Any]) -> dict[str, Any]:
    """The scores of each baseline in a `metrics.json`, strongest first. Version 0.1.0 stored only the majority's."""
    stored = metrics.get("baselines", {MAJORITY: metrics.get("majority_baseline")})
    return {name: stored[name] for name in BASELINE_TITLES if stored.get(name) is not None}


def shown_number(value: float, metric: str = "", sign: str = "") -> str:
    """A score in percent without the % sign, or a regression's error in the units of its target."""
    if metric not in ERROR_METRICS:
        return points(value, sign)
    return f"{value:{sign},.0f}" if abs(value) >= 1000 else f"{value:{sign}.3g}"


def shown_with_unit(value: float, metric: str) -> str:
    return shown_number(value, metric) if metric in ERROR_METRICS else shown_score(metric, value)


def shown_interval(interval: list[float], metric: str = "", sign: str = "") -> str:
    return " to ".join(shown_number(end, metric, sign) for end in interval)


def is_below(score: float, other: float) -> bool:
    return score < other - 1e-12  # a mean of equal scores may be rounded down


def loss_warnings(metric: str, scores: dict[str, Any], baselines: dict[str, Any]) -> list[str]:
    """A sentence for each split on which `scores`, which are given by split, are below the TF-IDF baseline's."""
    return [
        f"The model loses to the TF-IDF baseline on the {split} set: its {metric} is "
        f"{points(scores[split][metric])} against {points(theirs[metric])}."
        for split, theirs in baselines.get(TFIDF, {}).items()
        if is_below(scores[split][metric], theirs[metric])
    ]


def earlier_training_warnings(history: list[dict[str, Any]] | None) -> list[str]:
    """A sentence if a model with this `history` was fine-tuned more than once. No model records the rows it saw."""
    earlier = [stage["data"] for stage in history or () if stage["stage"] == "fine-tuning"][:-1]
    if not earlier:
        return []
    return [
        f"The starting model had been fine-tuned already, on {' and on '.join(earlier)}. If any scored example was "
        "among those, these scores are too high. For a fair score, start from the pretrained model."
    ]


def lead_remark(metric: str, split: str, lead: dict[str, Any]) -> str:
    """How far the model is ahead of the TF-IDF baseline, and whether that could be chance."""
    low, high = lead["interval"]
    return (
        f"Against the TF-IDF baseline, the {split} {metric} is {points(lead['difference'], '+')} points "
        f"(95% interval {shown_interval(lead['interval'], sign='+')}){', which is within noise' * (low <= 0 <= high)}."
    )
