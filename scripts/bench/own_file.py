"""Score `set-lm finetune classify`, with its defaults, beside TF-IDF, frozen embeddings and SetFit.

Each result is appended to --results at once, so the benchmark resumes. It runs on a GPU if there is one. Times are CPU
seconds, so compare them only with CUDA_VISIBLE_DEVICES="" and OMP_NUM_THREADS=1.
"""

import argparse
import csv
import itertools
import json
import tempfile
import time
from pathlib import Path

import pandas as pd
from own_file_data import DATA_SETS, sample
from own_file_peers import PEERS, Predict

OURS = "set-lm"
SETFIT_UP_TO = 200  # rows; it is a method for few examples
CELL = ["data", "size", "skewed"]


def ours(texts: list[str], labels: list[str], model: str, seed: int) -> Predict:
    from set_lm.jobs import run
    from set_lm.prediction.predictor import Predictor

    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "rows.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
        run("finetune classify", model=model, data=f"{folder}/rows.csv", out=f"{folder}/run", seed=seed)
        predictor = Predictor(f"{folder}/run")
    return lambda new: [answer["label"] for answer in predictor(new)]


def read_results(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def measure(arguments: argparse.Namespace) -> None:
    methods = PEERS | {OURS: ours}
    grid = (arguments.seeds, arguments.sizes, arguments.data_sets, (False, True), arguments.methods)
    for seed, size, name, is_skewed, method in itertools.product(*grid):
        key = {"data": name, "size": size, "skewed": is_skewed, "seed": seed, "method": method}
        is_done = any(key.items() <= result.items() for result in read_results(arguments.results))
        if is_done or (method == "setfit" and size > SETFIT_UP_TO):
            continue
        rows, started = sample(name, size, is_skewed, seed, arguments.data), time.process_time()
        predict = methods[method](*map(list, zip(*rows.train, strict=True)), arguments.model, seed)
        result = key | {"rows": len(rows.train), "seconds": time.process_time() - started}
        result |= rows.scores(predict([text for text, _ in rows.test]))
        with arguments.results.open("a") as file:
            print(json.dumps(result), file=file)


def report(results: pd.DataFrame) -> None:
    """Means over the seeds that set-lm has run. Its lead is over the peer with the best mean in each cell."""
    results = results.merge(results[results.method == OURS][[*CELL, "seed"]])
    for metric in ("accuracy", "macro_f1"):
        table = 100 * results.pivot_table(metric, CELL, "method")
        table["lead"] = table[OURS] - table.drop(columns=OURS).max(axis=1)
        print(f"\n{metric}\n{table.round(1).to_string()}\n{table.groupby('size').mean().round(1).to_string()}")
        print(f"mean lead {table.lead.mean():+.1f}, least {table.lead.min():+.1f}")
    seconds = results.pivot_table("seconds", "size", "method")[["setfit", OURS]]
    print(f"\nCPU seconds of training\n{seconds.assign(ratio=seconds[OURS] / seconds.setfit).round(2).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds bio/hwu64_bracket, bio/snips and classify/clinc")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--results", type=Path, default=Path("own-file.jsonl"))
    parser.add_argument("--data_sets", nargs="+", default=DATA_SETS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[50, 200, 1000, 10_000])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", default=[*PEERS, OURS])
    arguments = parser.parse_args()
    measure(arguments)
    if OURS in arguments.methods:
        report(pd.DataFrame(read_results(arguments.results)))
