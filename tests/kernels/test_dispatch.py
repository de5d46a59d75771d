"""The whole model with its kernels, beside the plain model that an export carries."""

import ast
import sys

import pytest
import torch

from set_lm import SetConfig, SetForPreTraining
from set_lm.kernels import dispatch
from set_lm.model import ops as plain
from tests.helpers import ROOT
from tests.model.test_model import MASK, SHAPE


@pytest.fixture
def model_and_inputs():
    torch.manual_seed(0)
    ids = torch.randint(104, 200, MASK.shape)
    inputs = {"input_ids": ids, "grammar_ids": torch.randint(50, 96, MASK.shape), "attention_mask": MASK}
    inputs |= {"labels": ids.where(MASK, -100), "next_sentence_label": torch.randint(2, (6,))}
    return SetForPreTraining(SetConfig(**SHAPE)).train(), inputs


def test_importing_set_lm_switches_on_kernels_that_change_nothing(model_and_inputs, monkeypatch):
    model, inputs = model_and_inputs
    assert all(function is getattr(dispatch, name) for name, function in vars(plain.ops).items())

    def results():
        loss = model(**inputs).loss
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    fast = results()
    for name in vars(plain.ops):
        monkeypatch.setattr(plain.ops, name, getattr(plain, name))
    torch.testing.assert_close(fast, results(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["register_forward_hook", "register_forward_pre_hook"])
def test_no_kernel_bypasses_a_hook(model_and_inputs, kind):
    """We find hooks in a module's private `_forward_hooks` and `_forward_pre_hooks`."""
    (model, inputs), called = model_and_inputs, set()
    leaves = {module for module in model.bert.encoder.modules() if not list(module.children())}
    for module in leaves:
        getattr(module, kind)(lambda module, *_: called.add(module))
    model(**inputs)
    assert called == leaves


def test_the_model_imports_only_torch_and_transformers():
    allowed = {"torch", "transformers", *sys.stdlib_module_names}
    for path in (ROOT / "set_lm" / "model").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
                assert (getattr(node, "module", None) or node.names[0].name).split(".")[0] in allowed, path
