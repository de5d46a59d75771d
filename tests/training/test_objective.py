"""The loop trains an objective with any number of losses and with modules of its own."""

import copy
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from set_lm.errors import Stopped
from set_lm.training.log import read_log
from set_lm.training.loop import train
from set_lm.training.objective import Loss, Objective
from tests.gpu.helpers import pretraining
from tests.helpers import TINY_PRETRAINING


class WithATeacher(Objective):
    """Pretraining's two losses, and a third through a head of its own and a frozen teacher."""

    def __init__(self, pretraining):
        super().__init__(pretraining.model, (*pretraining.loss_names, "teacher_loss"))
        self.pretraining, self.head = pretraining, torch.nn.Linear(32, 32)
        self.teacher = copy.deepcopy(self.model.bert).requires_grad_(False)

    def counts(self, examples):
        return self.pretraining.counts(examples) | {"teacher_loss": len(examples)}

    def forward(self, batch):
        ours, theirs = (one.encode(batch.tokens, batch.tokens.cls_indices) for one in (self.model.bert, self.teacher))
        errors = functional.mse_loss(self.head(ours), theirs, reduction="none").mean(1)
        total = errors[batch.labels >= 0].sum()
        return self.pretraining(batch) | {"teacher_loss": Loss(10 * total, total)}


def test_its_own_head_is_trained_and_resumed_but_is_no_part_of_the_model(corpus, tokenizer, tmp_path, monkeypatch):
    def trained(folder):
        folder.mkdir(exist_ok=True)
        training, runtime = pretraining(corpus, *TINY_PRETRAINING, "--train.steps", 30)
        objective = WithATeacher(training.objective)
        teacher = copy.deepcopy(objective.teacher.state_dict())
        train(replace(training, objective=objective), tokenizer, folder, runtime, "Training", folder / "STOP")
        torch.testing.assert_close(objective.teacher.state_dict(), teacher, atol=0, rtol=0)
        return objective

    calm = trained(tmp_path / "calm")
    log = [line["teacher_loss"] for line in read_log(tmp_path / "calm")]
    assert log[-1] < 0.7 * log[0]
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        stop = tmp_path / "run" / "STOP"
        patch.setattr("set_lm.training.loop.Meter.update", lambda _, step, __: step == 14 and stop.touch())
        trained(tmp_path / "run")
    checkpoint = max((tmp_path / "run" / "checkpoints").glob("step-*"))
    _, report = type(calm.model).from_pretrained(checkpoint, output_loading_info=True)
    assert not report["unexpected_keys"] and not report["missing_keys"]
    torch.testing.assert_close(trained(tmp_path / "run").state_dict(), calm.state_dict(), atol=0, rtol=0)
    assert [line["teacher_loss"] for line in read_log(tmp_path / "run")] == log


def test_frozen_weights_of_the_model_are_saved_whole_and_resumed(corpus, tokenizer, tmp_path, monkeypatch):
    def trained(folder, noise=0.0):
        folder.mkdir(exist_ok=True)
        training, runtime = pretraining(corpus, *TINY_PRETRAINING, "--train.steps", 8)
        encoder = training.model.bert
        for frozen in (encoder.embeddings, encoder.encoder["layer"][0], encoder.encoder["layer"][1].output):
            frozen.requires_grad_(False)
        encoder.embeddings.word_embeddings.weight.add_(noise)
        train(training, tokenizer, folder, runtime, "Training", folder / "STOP")
        return training.model

    calm, stop = trained(tmp_path / "calm"), tmp_path / "run" / "STOP"
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr("set_lm.training.loop.Meter.update", lambda _, step, __: step == 4 and stop.touch())
        trained(tmp_path / "run")
    saved, report = type(calm).from_pretrained(stop.parent / "checkpoints" / "step-000000005", output_loading_info=True)
    assert not report["missing_keys"]
    torch.testing.assert_close(saved.bert.embeddings.state_dict(), calm.bert.embeddings.state_dict(), atol=0, rtol=0)
    resumed = trained(tmp_path / "run", noise=1.0)  # the checkpoint must replace the frozen weights too
    torch.testing.assert_close(resumed.state_dict(), calm.state_dict(), atol=0, rtol=0)
