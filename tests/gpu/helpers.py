import io
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace

import pytest

from set_lm.cli.parsing import parse
from set_lm.corpus.shards import Corpus
from set_lm.pretraining.pretrain import make_training
from set_lm.training.fast_paths import choose_fast_paths
from set_lm.training.runtime import Runtime
from tests.helpers import forget_accelerator, main

# Runs a test once on a real GPU, if there is one, and once on the simulated card.
on_either_gpu = pytest.mark.parametrize(
    "gpu", [pytest.param("real", marks=pytest.mark.gpu), pytest.param("simulated", marks=pytest.mark.simulated_gpu)]
)
RANDOM_START = ["--model.embeddings_from", "null"]
SMALL = [*RANDOM_START, "--model.layers", 2, "--model.heads", 2, "--model.width", 32, "--train.batch_size", 16]
EAGER = ["--train.compile", "false"]


def pretraining(corpus, *options):
    """The task and the runtime of `set-lm pretrain` with these options."""
    forget_accelerator()
    config = parse(list(map(str, ["pretrain", "--data", corpus, "--out", "unused", *options])))[1]
    runtime, shards = Runtime(config.train), Corpus.open(corpus, verify=False)
    return make_training(config, shards, shards.load_tokenizer(), runtime), runtime


def fast_paths_of(training, runtime):
    """Without torch.compile, unless it was asked for."""
    training.objective.to(runtime.device).train()
    with messages():
        return choose_fast_paths(replace(training, compile_on_gpu=False), runtime)


@contextmanager
def messages():
    with redirect_stderr(io.StringIO()) as stream:
        yield stream


def pretrain(corpus, out, *options, code=0):
    """Runs the command on a small model, and returns what it said."""
    with messages() as said:
        ended = main(["pretrain", "--data", corpus, "--out", out, *SMALL, "--objective.validation_pairs", 16, *options])
    assert ended == code, said.getvalue()
    return said.getvalue()
