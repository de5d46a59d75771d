"""The parts of the recipe that could be broken even though the MLM loss falls."""

import random

import numpy as np
import pytest
import torch
import transformers

from set_lm.corpus.shards import Corpus
from set_lm.pretraining.config import ModelConfig
from set_lm.pretraining.warm_start import project, starting_model
from set_lm.training.optimizer import Optimizer
from tests import made_up
from tests.helpers import TINY_PRETRAINING, read_json


def test_next_sentence_prediction_is_learned(cli, bert, tmp_path):
    """Each document has words of its own kind, so a second sentence from elsewhere mostly gives itself away."""
    rng, words = random.Random(0), made_up.ANIMALS + made_up.THINGS
    (tmp_path / "text").mkdir()
    for number in range(80):
        own = words[number % 4 :: 4]
        sentences = (" ".join(rng.choices(own, k=6)).capitalize() + "." for _ in range(12))
        (tmp_path / "text" / f"{number}.txt").write_text(" ".join(sentences))
    corpus = ["--tokenizer", bert, "--workers", 1, "--validation_share", 0.25]
    cli("prepare", tmp_path / "text", "--out", tmp_path / "corpus", *corpus)
    options = ["--train.steps", 500, "--train.lr", 1e-2, "--train.batch_size", 64, "--objective.validation_pairs", 200]
    cli("pretrain", "--data", tmp_path / "corpus", "--out", tmp_path / "run", *TINY_PRETRAINING, *options)
    # Chance is 0.5. A quarter of the false successors are of the same kind, so 0.875 is the most to expect.
    assert read_json(tmp_path / "run/metrics.json")["validation"]["nsp_accuracy"] > 0.75


@pytest.mark.parametrize("source", ["corpus", None])
def test_the_tuned_start(corpus, bert, tokenizer, source):
    sample, config = np.repeat([200, 201], [900, 100]), ModelConfig(width=48, heads=3, layers=2, embeddings_from=source)
    torch.manual_seed(0)
    model = starting_model(config, Corpus.open(corpus), tokenizer, sample, False)
    tokens, positions = model.get_input_embeddings().weight, model.bert.embeddings.position_embeddings.weight
    if source:
        theirs = project(transformers.BertModel.from_pretrained(bert).get_input_embeddings().weight, 36)
        distances = (torch.pdist(table[100:]) for table in (tokens, theirs))
        torch.testing.assert_close(*(between / between.mean() for between in distances))
    norms = [table.norm(dim=1).mean().item() for table in (tokens[100:], positions)]
    assert norms == pytest.approx([2, 1.4], rel=0.1)

    # Throughout 512 tokens, the first two heads look one token back and one ahead, and the third at equal tokens.
    inputs = tokenizer(" ".join(made_up.sentences(80)), truncation=True, return_tensors="pt")
    for weights in model.bert(**inputs, output_attentions=True).attentions:
        targets = weights[0].argmax(2)
        for head, offset in enumerate((-1, 1)):
            assert (targets[head] == torch.arange(512) + offset).view(4, 128).float().mean(1).min() > 0.85
        assert (inputs["input_ids"][0, targets[2]] == inputs["input_ids"][0]).float().mean() > 0.5
    shares = model.cls.predictions.decoder.bias.exp()
    assert shares.sum().item() == pytest.approx(1) and (shares[200] / shares[201]).item() == pytest.approx(9, rel=0.01)


def test_gradients_are_clipped_to_the_given_norm(cli, corpus, tmp_path, monkeypatch):
    norms, step = [], Optimizer.step

    def measured_step(optimizer, **options):
        gradients = [parameter.grad for group in optimizer.param_groups for parameter in group["params"]]
        norms.append(torch.nn.utils.get_total_norm(gradients).item())
        step(optimizer, **options)

    monkeypatch.setattr(Optimizer, "step", measured_step)
    for clip in (0, 0.01, 1000):
        options = ["--out", tmp_path / str(clip), "--train.steps", 1, "--train.clip", clip]
        cli("pretrain", "--data", corpus, *TINY_PRETRAINING, *options)
    unclipped, clipped, below_the_limit = norms
    assert unclipped > 0.1 and clipped == pytest.approx(0.01, rel=1e-3) and below_the_limit == unclipped
