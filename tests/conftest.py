import os
import sys

# Two test processes share two cores, and threads that spin would slow both.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import pytest
import torch
import transformers
from hypothesis import HealthCheck, settings

from set_lm import SetTokenizer
from tests import made_up
from tests.helpers import TINY_PRETRAINING, forget_accelerator, main

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("simulated_gpu") and sys.platform != "linux":
        pytest.skip("Triton exists only for Linux")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget_accelerator()


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Returns standard output, or with `fails` the error message."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        code = main(arguments)
        out, err = capsys.readouterr()
        assert bool(code) == fails, err
        return err[err.index("error: ") :] if fails else out

    return run


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """A tiny BERT checkpoint with random weights, and BERT's layout of special and unused rows."""
    folder = tmp_path_factory.mktemp("bert")
    vocabulary = made_up.vocabulary()
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=512).save_pretrained(folder)
    shape = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 96}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **shape)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tokenizer(bert):
    return SetTokenizer.from_bert(bert)


@pytest.fixture(scope="session")
def corpus(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    (folder / "text").mkdir()
    for number, document in enumerate(made_up.documents(40)):
        (folder / "text" / f"{number:02}.txt").write_text(document)
    assert main(["prepare", folder / "text", "--out", folder / "out", "--tokenizer", bert, "--workers", "1"]) == 0
    return folder / "out"


@pytest.fixture(scope="session")
def pretrained(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("pretrained")
    assert main(["pretrain", "--data", corpus, "--out", out, *TINY_PRETRAINING, "--train.steps", "150"]) == 0
    return out
