"""A picture of a confusion matrix."""

from pathlib import Path
from typing import Any

import numpy as np

from set_lm.storage.files import write_bytes
from set_lm.storage.png import png_bytes

_MOST_CLASSES = 40


def confusion_png(labels: list[str], counts: list[list[int]]) -> bytes:
    """Each cell is shaded by its share of its row. If there are very many classes, only the commonest are shown."""
    from matplotlib.figure import Figure

    table = np.array(counts)
    shown = np.sort(np.argsort(-table.sum(1), kind="stable")[:_MOST_CLASSES])
    shares = (table / np.maximum(table.sum(1, keepdims=True), 1))[np.ix_(shown, shown)]
    size = max(4.0, 2 + 0.32 * len(shown))
    figure = Figure(figsize=(size, size), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names = [labels[i][:24] for i in shown]
    axes.set_xticks(range(len(shown)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(shown)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in zip(*shares.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, table[shown[row], shown[column]], ha="center", va="center", fontsize=7, color=colour)
    return png_bytes(figure)


def write_confusion_plots(folder: Path, details_by_split: dict[str, Any]) -> None:
    for split, details in details_by_split.items():
        if "confusion" in details:
            write_bytes(folder / f"confusion-{split}.png", confusion_png(**details["confusion"]))
