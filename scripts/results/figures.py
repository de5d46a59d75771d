"""The plots of docs/results.md, from the folder that the scripts beside this one wrote.

python scripts/results/figures.py OUT docs
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from set_lm.storage.files import read_json
from set_lm.training.log import read_log

RECIPES = {
    "set-6m": ["steps-364", "tags", "set-6m"],
    "set-6m without tags": ["no-tags"],
    "paper-6m, batch 128": ["paper-128-2e-3"],
    "paper-6m, two rates": ["paper-2048-3e-3", "paper-2048-1e-2"],
}


def losses(out):
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, runs in RECIPES.items():
        tokens = [read_log(out / run)[-1]["tokens"] / 1e6 for run in runs]
        loss = [read_json(out / run / "metrics.json")["validation"]["mlm_loss"] for run in runs]
        axes.plot(tokens, loss, "o-" if label == "set-6m" else "o", label=label)
    axes.set(xscale="log", xlabel="million tokens in the whole run", ylabel="validation MLM loss")
    axes.set_xticks([2.5, 5, 10, 20, 45], ["2.5", "5", "10", "20", "45"])
    axes.minorticks_off()
    axes.legend(frameon=False)
    return figure


def blimp(out):
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    runs = {"no tags, 10M tokens": "blimp-no-tags", "tags, 10M": "blimp-tags", "tags, 44M": "set-6m-blimp"}
    for label, run in runs.items():
        phenomena = read_json(out / run / "metrics.json")["phenomena"]
        scores = 100 * np.array([group["accuracy"] for group in phenomena.values()])
        axes.plot(scores, [name.replace("_", " ") for name in phenomena], "o", label=label, alpha=0.8)
    axes.axvline(50, color="grey", linestyle=":", label="chance")
    axes.set(xlabel="BLiMP accuracy, %")
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    out, docs = map(Path, sys.argv[1:])
    for draw in (losses, blimp):
        draw(out).savefig(docs / f"{draw.__name__}.png", dpi=110)
