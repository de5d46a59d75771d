"""Pictures of results, as PNG bytes."""

import io
import warnings
from typing import Any

import numpy as np

_MOST_CLASSES = 40


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def confusion_picture(labels: list[str], counts: list[list[int]]) -> bytes:
    """Shaded by each row's shares. Of very many classes, the commonest are shown."""
    table = np.array(counts)
    shown = np.sort(np.argsort(-table.sum(1), kind="stable")[:_MOST_CLASSES])
    shares = (table / np.maximum(table.sum(1, keepdims=True), 1))[np.ix_(shown, shown)]
    size = max(4.0, 2 + 0.32 * len(shown))
    figure = _figure(size, size)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names = [labels[i][:24] for i in shown]
    axes.set_xticks(range(len(shown)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(shown)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in zip(*shares.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, table[shown[row], shown[column]], ha="center", va="center", fontsize=7, color=colour)
    return _png(figure)


def comparison_picture(variants: dict[str, dict[str, Any]], metric: str) -> bytes:
    """Each seed's score, beside each variant's difference from the baseline and its interval."""
    figure = _figure(10, 1.2 + 0.4 * len(variants))
    scores, differences = figure.subplots(1, 2, sharey=True)
    for row, variant in enumerate(variants.values()):
        scores.plot(np.multiply(100, variant["scores"]), [row] * len(variant["scores"]), "o", color="C0", alpha=0.5)
        scores.plot(100 * variant["mean"], row, "|", color="black", markersize=16)
        if "interval" in variant:
            differences.plot(np.multiply(100, variant["interval"]), [row, row], color="C0")
            differences.plot(100 * variant["difference"], row, "o", color="C0")
    differences.axvline(0, color="grey", linewidth=1)
    differences.set_xlabel("difference from the baseline, with its 95% interval")
    scores.set_yticks(range(len(variants)), [name[-32:] for name in variants], parse_math=False)
    scores.set(xlabel=f"{metric} of each seed, and the mean", ylim=(len(variants) - 0.5, -0.5))
    return _png(figure)
