"""Fine-tuning beside `transformers.Trainer`, on the same model and GLUE data, in examples/s with tokenizing included.

    python scripts/bench/finetune.py GLUE_FOLDER cola sst2           # speed, on a sample
    python scripts/bench/finetune.py GLUE_FOLDER cola mrpc --seeds 3 # dev scores after three epochs

Trainer pads dynamically and runs in every precision and attention implementation; its best result counts. In the
speed test our model also has a table of tags, so tagging is included. Both sides warm up before they are timed.
"""

import argparse
import os
import tempfile
from itertools import product

import accelerate
import numpy as np
import torch
import transformers
from measure import forward_flops, matmul_peak, report, seconds

from set_lm.checkpoints.finding import model_folder
from set_lm.data.splits import TextSplit
from set_lm.finetuning.config import GlueConfig, GlueSchedule
from set_lm.finetuning.objective import TaskObjective, make_training
from set_lm.finetuning.readers import read_data
from set_lm.finetuning.starting_point import starting_model, starting_tokenizer
from set_lm.finetuning.sweep import sweep
from set_lm.tasks.metrics import score
from set_lm.training.runtime import DTYPES, Runtime
from set_lm.training.step import Stepper

LR = 5e-5


class Peer:
    def __init__(self, name, precision, attention, seed=0):
        transformers.set_seed(seed)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder(name))
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(
            model_folder(name), attn_implementation=attention
        )
        self.settings = {"seed": seed, "bf16": precision == "bf16", "fp16": precision == "fp16", "learning_rate": LR}
        self.settings |= {"use_cpu": not torch.cuda.is_available(), "per_device_train_batch_size": 32}
        self.settings |= {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True, "report_to": []}
        self.settings |= {"warmup_steps": 0.1, "weight_decay": 0.01, "per_device_eval_batch_size": 32}

    def dataset(self, split):
        encoded = self.tokenizer(*map(list, zip(*split.texts, strict=True)), truncation=True, max_length=256)
        return [
            {name: rows[i] for name, rows in encoded.items()} | {"label": label}
            for i, label in enumerate(split.labels.tolist())
        ]

    def train(self, split, epochs):
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(folder, num_train_epochs=epochs, **self.settings)
            trainer = transformers.Trainer(
                self.model, arguments, train_dataset=self.dataset(split), processing_class=self.tokenizer
            )
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
        return trainer


def our_config(name, out="unused", **settings):
    train = GlueSchedule(lr=LR, epochs=settings.pop("epochs", 1), batch_size=32)
    return GlueConfig(model=name, out=out, train=train, **settings)


def compare_speed(name, glue_name, data, count):
    train = data.splits["train"]
    chosen = np.random.default_rng(0).permutation(len(train.texts))
    warm_up, sample = (
        TextSplit([train.texts[i] for i in part], train.labels[part])
        for part in (chosen[-count // 2 :], chosen[:count])
    )
    config = our_config(name, grammar="pos")
    runtime, tokenizer = fresh_runtime(config), starting_tokenizer(config, data.task)
    model, flops = starting_model(config, data, tokenizer, 0), []

    def ours(split):
        examples, _ = data.task.encode(tokenizer, "train", split, 256)
        job = make_training(TaskObjective(model, data.task.loss), examples, config, validate=None)
        stepper = Stepper(job, fresh_runtime(config))
        for step in range(job.steps):
            stepper.step(step)
        flops.append(3 * forward_flops(model.config, torch.from_numpy(examples.lengths), len(examples)))

    ours(warm_up)
    elapsed = seconds(lambda: ours(sample))
    share = flops[-1] / elapsed / matmul_peak(runtime.device, DTYPES[runtime.precision])
    report(
        f"{glue_name}: set-lm, {runtime.precision}", count / elapsed, "examples/s", f"{share:.0%} of the matmul peak"
    )
    rates = {}
    for setting in product(dict.fromkeys(["fp32", runtime.precision]), ("sdpa", "eager")):
        peer = Peer(name, *setting)
        peer.train(warm_up, 1)
        rates[setting] = count / seconds(lambda peer=peer: peer.train(sample, 1))
        report(f"  Trainer, {', '.join(setting)}", rates[setting], "examples/s")
    best = max(rates.values())
    report(f"{glue_name}: Trainer at its best", best, "examples/s", f"set-lm is {count / elapsed / best:.2f}x")


def fresh_runtime(config):
    """Trainer leaves its own settings in accelerate's global state."""
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    os.environ.pop("ACCELERATE_MIXED_PRECISION", None)
    return Runtime(config.train)


def compare_scores(name, glue_name, data, seeds):
    dev, metric = data.splits["validation"], data.metric
    with tempfile.TemporaryDirectory() as out:
        config = our_config(name, out, epochs=3, seeds=seeds)
        runtime = fresh_runtime(config)
        scores = {
            "set-lm": [run["validation"][metric] for run in sweep(data, config, runtime, glue_name)["runs"]],
            "Trainer": [],
        }
    for seed in range(seeds):
        peer = Peer(name, runtime.precision, "eager", seed)
        logits = peer.train(data.splits["train"], 3).predict(peer.dataset(dev)).predictions
        scores["Trainer"].append(score(metric, dev.labels, logits.argmax(1)))
    for side, values in scores.items():
        report(f"{glue_name}: {side}", 100 * np.mean(values), metric, f"seeds: {np.round(100 * np.array(values), 1)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--examples", type=int, default=2560)
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    for glue_name in options.tasks:
        data = read_data(our_config(options.model, tasks=[glue_name], data=options.data))
        if options.seeds:
            compare_scores(options.model, glue_name, data, options.seeds)
        else:
            compare_speed(options.model, glue_name, data, options.examples)


if __name__ == "__main__":
    main()
