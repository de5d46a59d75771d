"""An int8 export under `Predictor`, tagging included, beside the best of onnxruntime and OpenVINO in int8.

    pip install openvino nncf
    python scripts/bench/int8.py RUN INT8_EXPORT SHORT_TEXTS LONG_TEXTS

Each file has a text a line. Every way to run a peer is tried at several batch sizes, and the fastest is then timed in
turns with set-lm, on texts that neither has seen. Tokenizing counts on both sides.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from int8_peers import Peer, export_stock, onnxruntime_runners, openvino_runners
from measure import report, seconds

from set_lm.hardware.allocator import keep_freed_memory
from set_lm.prediction.predictor import Predictor

TURNS = 3


def settled(work):
    """The seconds that `work` takes, once the threads of whatever ran before have stopped spinning."""
    time.sleep(0.1)
    return seconds(work)


def compare_bulk(title, exported, peer, runners, texts, sizes):
    count = len(texts) // (TURNS + 1)
    trial, *turns = (texts[number * count :][:count] for number in range(TURNS + 1))
    ways = {
        f"{name}, batches of {size}": partial(peer.answer, run, size=size, streams=streams)
        for name, (run, streams) in runners.items()
        for size in sizes
        if "int8" in name
    }
    trials = {name: settled(partial(way, trial[: count // 3])) for name, way in ways.items()}
    best = min(trials, key=trials.get)
    ways[best](trial), exported(trial)
    times = [[settled(partial(answer, turn)) for answer in (exported, ways[best])] for turn in turns]
    ours, theirs = (count / statistics.median(column) for column in zip(*times, strict=True))
    report(f"{title}: {best}", theirs, "texts/s")
    report(f"{title}: set-lm", ours, "texts/s", f"{ours / theirs:.2f}x")


def compare_one_text(title, exported, source, peer, runners, texts):
    calls = {name: partial(peer.answer, run, size=1) for name, (run, _) in runners.items()}
    calls |= {"set-lm, the float run": source, "set-lm": exported}
    milliseconds = {}
    for name, call in calls.items():
        settled(partial(call, texts[:1]))
        milliseconds[name] = 1000 * statistics.median(seconds(partial(call, [text])) for text in texts[1:])
    best = min((name for name in runners if "int8" in name), key=milliseconds.get)
    for name in (best, "set-lm", "onnxruntime float", "set-lm, the float run"):
        report(f"{title}, one at a time: {name}", milliseconds[name], "ms")


def first_answer_seconds(model, text):
    started = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, "-m", "set_lm", "predict", model], **pipes) as process:
        print(text, file=process.stdin, flush=True)
        assert process.stdout.readline()
        return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("export", type=Path)
    parser.add_argument("short", type=Path)
    parser.add_argument("long", type=Path)
    parser.add_argument("--count", type=int, default=20_000, help="of short texts; there are 30 times fewer long ones")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    keep_freed_memory()
    source, exported = Predictor(options.run), Predictor(options.export)
    short, long = (file.read_text().splitlines() for file in (options.short, options.long))
    peer = Peer(options.export / "tokenizer.json", exported.max_length)
    with tempfile.TemporaryDirectory() as scratch:
        export_stock(source.model.config, source.task.needs_words, stock := Path(scratch, "stock.onnx"))
        samples = [inputs for _, inputs in peer.batches(short[:8], 1)]
        runners = onnxruntime_runners(stock, source.model.config) | openvino_runners(stock, samples)
    for title, texts, count, sizes in (
        ("short", short, options.count, (8, 32)),
        ("long", long, options.count // 30, (1, 4)),
    ):
        singles = max(count // 60, 8)
        compare_bulk(title, exported, peer, runners, texts[singles:][:count], sizes)
        compare_one_text(title, exported, source, peer, runners, texts[:singles])
    report("from the command's start to its first answer", first_answer_seconds(options.export, short[0]), "s")


if __name__ == "__main__":
    main()
