"""MLM loss by position in inputs of 512 tokens, beside the loss of the same tokens in short windows.

    python scripts/results/long_inputs.py CORPUS RUN... [--passages 100] [--cost]

The passages are held-out text, with 15% of the words masked. Each is scored whole, and again cut into windows of about
64 tokens that have the same masks. `pairs` is the loss on the held-out sentence pairs, as a run's validation gives it.
`--cost` also compares the CPU time of a run's training steps with and without its long steps.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch

from set_lm import SetForPreTraining
from set_lm.checkpoints.loading import load_trained
from set_lm.cli.parsing import parse
from set_lm.corpus.shards import Corpus
from set_lm.data.examples import Examples, LazyExamples
from set_lm.model.tokens import IGNORED
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.long_examples import long_examples
from set_lm.pretraining.objective import validate
from set_lm.pretraining.pairs import PairSampler
from set_lm.pretraining.pretrain import VALIDATION_MASK_RATE, VALIDATION_SEED, make_training
from set_lm.tasks.word_logits import row_losses, word_logits
from set_lm.training.config import TrainConfig
from set_lm.training.runtime import Runtime
from set_lm.training.step import Stepper

LENGTH, WINDOWS, BANDS, PAIRS, TIMED_STEPS = 512, 8, 4, 2000, 6


def in_windows(passages: Examples) -> Examples:
    """The same tokens in the same order, with [CLS] and [SEP] around each window."""
    windows = [np.r_[0, part, LENGTH - 1] for part in np.array_split(np.arange(1, LENGTH - 1), WINDOWS)]
    lengths = np.tile([len(window) for window in windows], len(passages))
    fields = {
        name: getattr(passages, name).reshape(-1, LENGTH)[:, np.concatenate(windows)].ravel()
        for name in ("ids", "segments", "grammar", "token_labels")
    }
    return replace(passages, lengths=lengths, labels=np.full(len(lengths), IGNORED), **fields)


def token_losses(model, examples, runtime):
    """The loss of each masked token."""

    def compute(part, batch):
        with runtime.autocast():
            masked = model.bert.encode(batch.tokens, batch.rows)
            losses = torch.cat([row_losses(*chunk) for chunk in word_logits(model, masked, batch.row_labels)])
        return losses[: part.label_counts()[0]].float().cpu().numpy()

    return np.concatenate(runtime.evaluate(model, LazyExamples(examples.lengths, examples.picker()), compute))


def show_cost(run, corpus, runtime):
    config = parse(["pretrain", "--config", f"{run}/config.yaml"])[1]
    if not (every := config.objective.long_every):
        return
    stepper = Stepper(make_training(config, corpus, corpus.load_tokenizer(), runtime), runtime)

    def seconds(step):
        started = time.process_time()
        stepper.step(step)
        return time.process_time() - started

    turns = [(seconds(turn * every), seconds(turn * every + every - 1)) for turn in range(TIMED_STEPS + 1)]
    short, long = np.median(turns[1:], axis=0)
    print(
        f"  a step of pairs takes {short:.3f} s and a long one {long:.3f} s: {(long / short - 1) / every:+.1%} in all"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--passages", type=int, default=100)
    parser.add_argument("--cost", action="store_true")
    options, runtime = parser.parse_args(), Runtime(TrainConfig())
    corpus = Corpus.open(options.corpus, verify=False)
    sampler = PairSampler(corpus, "validation", VALIDATION_SEED, 256)
    masker = Masker.of(sampler, corpus.load_tokenizer(), VALIDATION_MASK_RATE)
    passages = long_examples(sampler, masker, LENGTH, 0, options.passages).build(np.arange(options.passages))
    bands = np.flatnonzero(passages.token_labels != IGNORED) % LENGTH // (LENGTH // BANDS)
    print(f"{len(bands):,} masked tokens in {options.passages} passages, on {runtime}")
    for run in options.runs:
        model = load_trained(SetForPreTraining, run).to(runtime.device)
        on_pairs = validate(model, masker.draw(sampler, 0, min(PAIRS, sampler.size)), runtime)
        print(f"{run}: pairs {on_pairs['mlm_loss']:.3f}, next-sentence accuracy {on_pairs['nsp_accuracy']:.1%}")
        whole, windowed = (token_losses(model, one, runtime) for one in (passages, in_windows(passages)))
        for band in range(BANDS):
            long, short, first = whole[bands == band], windowed[bands == band], band * LENGTH // BANDS
            error = (long - short).std() / len(long) ** 0.5
            print(
                f"  positions {first:3} to {first + LENGTH // BANDS - 1}: whole {long.mean():.3f}, in windows "
                f"{short.mean():.3f}, difference {(long - short).mean():+.3f} ± {error:.3f}",
                flush=True,
            )
        if options.cost:
            show_cost(run, corpus, runtime)


if __name__ == "__main__":
    main()
