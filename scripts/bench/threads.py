"""Pretraining with default threads, on an idle machine and beside a busy loop, as a ratio to fixed thread settings.

    python scripts/bench/threads.py CORPUS [any option of set-lm pretrain]

To measure under a CPU quota, run it in such a container.
"""

import os
import statistics
import subprocess
import sys
import time

from measure import report

from set_lm.cli.parsing import parse
from set_lm.corpus.shards import Corpus
from set_lm.pretraining.pretrain import make_training
from set_lm.training.runtime import Runtime
from set_lm.training.step import Stepper

SETTINGS = {"set-lm": {}, "one thread": {"OMP_NUM_THREADS": "1"}, "torch's threads": {"GOMP_SPINCOUNT": "300000"}}
ROUNDS, SECONDS = 5, 1.5


def answer_with_rates():
    """One measurement for each line on standard input, so that the settings can take turns as the machine drifts."""
    config = parse(["pretrain", "--data", sys.argv[1], "--out", "unused", *sys.argv[2:]])[1]
    runtime, corpus = Runtime(config.train), Corpus.open(config.data)
    stepper = Stepper(make_training(config, corpus, corpus.load_tokenizer(), runtime), runtime)
    for _ in sys.stdin:
        time.sleep(0.6)  # the previous turn's load must have passed
        started, tokens = time.monotonic(), []
        while time.monotonic() - started < SECONDS:
            tokens.append(stepper.step(len(tokens) % 8).tokens)
        print(sum(tokens) / (time.monotonic() - started), flush=True)


def compare(situation, workers):
    rates = {name: [] for name in workers}
    for _ in range(1 + ROUNDS):
        for name, worker in workers.items():
            print(file=worker.stdin, flush=True)
            rates[name].append(float(worker.stdout.readline()))
    medians = {name: statistics.median(values[1:]) for name, values in rates.items()}
    for name, rate in medians.items():
        report(f"{situation}, {name}", rate, "tokens/s", f"set-lm is {medians['set-lm'] / rate:.2f}x")


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {
        name: subprocess.Popen([sys.executable, *sys.argv], env=os.environ | setting | {"IS_WORKER": "1"}, **pipes)
        for name, setting in SETTINGS.items()
    }
    compare("idle", workers)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            compare("beside a busy loop", workers)
        finally:
            neighbour.kill()


if __name__ == "__main__":
    answer_with_rates() if "IS_WORKER" in os.environ else main()
