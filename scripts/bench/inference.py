"""Prediction beside a stock BERT of the same size under `transformers.pipeline`, all in float32.

    python scripts/bench/inference.py CLASSIFIER_RUN TEXT_FILE

Times `set-lm predict`'s engine, and the exported model and tokenizer under `pipeline`. TEXT_FILE has a text a line.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import torch
import transformers
from measure import forward_flops, matmul_peak, report, seconds

from set_lm.checkpoints.tokenizers import load_tokenizer
from set_lm.export.config import ExportConfig
from set_lm.export.export import export
from set_lm.hardware.allocator import keep_freed_memory
from set_lm.kernels import switches
from set_lm.prediction.predictor import Predictor

LOADING = """
import sys, time
sys.modules["set_lm"] = None
from transformers import AutoTokenizer, BertModel, pipeline
started = time.perf_counter()
pipeline("text-classification", model=sys.argv[1], trust_remote_code=True)("A first sentence.")
print(time.perf_counter() - started)
"""


def without_kernels(work):
    """As where set-lm is not installed, and the export's own plain model runs."""

    def run(*arguments, **options):
        with switches.only([]):
            return work(*arguments, **options)

    return run


def latencies(calls, texts):
    """Median milliseconds for one new text, with the calls taking turns."""
    times = [[seconds(lambda call=call, text=text: call(text)) for call in calls.values()] for text in texts]
    return dict(zip(calls, (1000 * statistics.median(column) for column in zip(*times, strict=True)), strict=True))


def loading_seconds(folder):
    """In a new process, up to the first answer. The first run compiles."""
    runs = [subprocess.run([sys.executable, "-c", LOADING, folder], capture_output=True, check=True) for _ in range(2)]
    return [float(run.stdout) for run in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("texts", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    keep_freed_memory()
    texts, count = list(islice(cycle(options.texts.read_text().splitlines()), options.count)), options.count
    with tempfile.TemporaryDirectory() as scratch:
        predictor = Predictor(options.run)
        export(ExportConfig(model=options.run, out=f"{scratch}/set"))
        exported = transformers.pipeline("text-classification", model=f"{scratch}/set")
        plain_export = without_kernels(exported)
        names = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
        config = transformers.BertConfig(**{name: getattr(predictor.model.config, name) for name in names})
        bert, plain = transformers.BertForSequenceClassification(config), load_tokenizer(options.run, with_tags=False)
        stock = transformers.pipeline("text-classification", model=bert.eval(), tokenizer=plain)
        stock.save_pretrained(f"{scratch}/bert")

        calls = {
            "stock pipeline": stock,
            "set-lm predict": lambda text: predictor([text]),
            "exported pipeline": exported,
            "the same without set-lm": plain_export,
        }
        calls |= {"stock tokenizer": plain, "our tokenizer": exported.tokenizer}
        one = latencies(calls, texts[-500:])
        for name, milliseconds in one.items():
            report(f"one text: {name}", milliseconds, "ms")
        tagging = (one["our tokenizer"] - one["stock tokenizer"]) / one["stock pipeline"]
        print(f"One text: tagging adds {tagging:.1%} of a stock pipeline call.")

        trials = {
            size: seconds(lambda size=size: stock(texts[:1024], batch_size=size)) for size in (4, 8, 16, 32, 64, 128)
        }
        size = min(trials, key=trials.get)
        calls = {"stock pipeline": lambda: stock(texts, batch_size=size), "set-lm predict": lambda: predictor(texts)}
        calls |= {"exported pipeline": lambda: exported(texts, batch_size=size)}
        calls |= {
            "the same without set-lm": lambda: plain_export(texts, batch_size=size),
            "stock tokenizer": lambda: list(map(plain, texts)),
            "our tokenizer": lambda: list(map(exported.tokenizer, texts)),
        }
        many = {name: seconds(call) for name, call in calls.items()}
        for name, elapsed in many.items():
            report(f"{count:,} texts: {name}", count / elapsed, "texts/s", f"{many['stock pipeline'] / elapsed:.2f}x")
        flops = forward_flops(config, torch.tensor(list(map(len, plain(texts)["input_ids"]))), count)
        share = flops / many["set-lm predict"] / matmul_peak(predictor.model.device, torch.float32)
        tagging = (many["our tokenizer"] - many["stock tokenizer"]) / many["stock pipeline"]
        print(f"Pipelines at batch size {size}. Tagging adds {tagging:.1%}. predict is at {share:.0%} of matmul peak.")
        for name in ("bert", "set"):
            first, later = loading_seconds(f"{scratch}/{name}")
            report(f"loading and a first answer: {name}", later, "s", f"{first:.1f} s the first time")


if __name__ == "__main__":
    main()
