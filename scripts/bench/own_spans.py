"""Score `set-lm finetune bio`, with its defaults, beside the best of a grid of rates and epochs under the plain recipe.

The grid's best is picked on the test set, which flatters it. Each result is appended to --results, so this resumes.
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from own_file import read_results

from set_lm.checkpoints.loading import load_config
from set_lm.data.bio.dataset import read_bio
from set_lm.data.leaks import ModelView
from set_lm.data.read_options import ReadOptions
from set_lm.data.splits import TRAIN
from set_lm.jobs import run

EPOCHS_BY_SIZE = {50: (20, 60), 300: (8, 20), 2000: (10,)}
RATES_BY_WIDTH = {144: (4e-4, 1e-3, 2e-3), 384: (1e-4, 3e-4)}
DEV_SENTENCES, TEST_SENTENCES = 20, 500  # nothing is chosen on the dev set


def write_sample(source: str, size: int, seed: int, model: str, folder: Path) -> None:
    """Write a test set, a dev set and up to `size` training sentences, all drawn from the source's training set."""
    sentences = read_bio(source, ReadOptions(), ModelView(model)).given[TRAIN]
    distinct = list({tuple(sentence.words): sentence for sentence in sentences}.values())
    order = np.random.default_rng(seed).permutation(len(distinct))
    parts = np.split(order, np.cumsum([TEST_SENTENCES, DEV_SENTENCES, size]))
    for split, numbers in zip(("test", "dev", "train"), parts, strict=False):
        lines = (json.dumps({"tokens": distinct[i].words, "tags": distinct[i].tags}) + "\n" for i in numbers)
        (folder / f"{split}.jsonl").write_text("".join(lines))


def test_f1(source: str, size: int, seed: int, model: str, **settings: object) -> float:
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as out:
        write_sample(source, size, seed, model, Path(data))
        (metrics,) = run("finetune bio", model=model, data=data, out=out, seed=seed, **settings).values()
    return metrics["test"]["f1"]


def measure(arguments: argparse.Namespace) -> None:
    for size, model, source in itertools.product(arguments.sizes, arguments.models, arguments.sources):
        grid = itertools.product(RATES_BY_WIDTH[load_config(model).hidden_size], EPOCHS_BY_SIZE[size])
        plain = [{"recipe": "plain", "lr": lr, "epochs": epochs, "batch_size": 16} for lr, epochs in grid]
        for train in plain if arguments.grid_only else [*plain, {}]:
            key = {"model": Path(model).name, "data": Path(source).stem, "size": size, "train": train}
            if not any(key.items() <= result.items() for result in read_results(arguments.results)):
                result = key | {"f1": test_f1(source, size, 0, model, train=train)}
                with arguments.results.open("a") as file:
                    print(json.dumps(result), file=file)


def report(results: pd.DataFrame) -> None:
    results["method"] = ["best of the grid" if train else "default" for train in results["train"]]
    table = 100 * results.pivot_table("f1", ["model", "data", "size"], "method", aggfunc="max")
    print(table.assign(lead=table["default"] - table["best of the grid"]).round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="files or folders that `finetune bio` reads")
    parser.add_argument("--models", nargs="+", default=["sentence-transformers/all-MiniLM-L6-v2"])
    parser.add_argument("--sizes", nargs="+", type=int, choices=EPOCHS_BY_SIZE, default=list(EPOCHS_BY_SIZE))
    parser.add_argument("--results", type=Path, default=Path("own-spans.jsonl"))
    parser.add_argument("--grid_only", action="store_true", help="leave the default runs and the report for later")
    arguments = parser.parse_args()
    measure(arguments)
    if not arguments.grid_only:
        report(pd.DataFrame(read_results(arguments.results)))
