"""Inductor generates CUDA code for each loss once: one forward and one backward graph serve every size of batch."""

import numpy as np
import pytest
import torch

from set_lm.data.batches import to_batch
from set_lm.kernels import switches
from set_lm.settings.presets import presets
from set_lm.training.fast_paths import compiled, suitable_paths
from set_lm.training.objective import stacked_losses
from tests import made_up
from tests.gpu.helpers import RANDOM_START, messages, pretrain, pretraining
from tests.helpers import main, read_json, write_csv

pytestmark = pytest.mark.simulated_gpu
# The last layer differs from the others, so two layers have all the kinds of code that six have.
TWO_LAYERS = [*RANDOM_START, "--model.layers", 2]
MINILM_SHAPE = ["--model.continue_from", "null", "--model.width", 384, "--model.heads", 12]
DISTILBERT_SHAPE = ["--model.continue_from", "null", "--model.heads", 12, "--model.width", 768]
CHECKPOINT_SHAPES = {"set-22m": MINILM_SHAPE, "set-66m-distilbert": DISTILBERT_SHAPE}


def generated_sources():
    from tests.gpu.simulation.inductor import GENERATED

    torch._dynamo.reset()
    GENERATED.clear()
    return GENERATED


def generate_for_many_batches(training, runtime, without=(), as_zero=False):
    """From batches of full size, and from the smaller ones that more processes or less memory would give."""
    from tests.gpu.simulation.inductor import generate_code

    sources, model = generated_sources(), training.model.to(runtime.device, runtime.dtype if as_zero else None).train()
    paths = [path for path in suitable_paths(model, training.batch(0).lengths, runtime, True) if path not in without]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "compile", generate_code)
        generate = compiled(stacked_losses, training.batch(0).lengths.sum() * model.config.hidden_size)
    for step, share in [*enumerate([1, 1, 1, 1, 2, 2, 4, 4, 8, 16]), (19, 1)]:  # the last has long examples
        plan = training.batch(step)
        batch = to_batch(plan.build(np.arange(len(plan.lengths) // share)), runtime.device, 512, step)
        with switches.only(paths), torch.autocast("cuda", runtime.dtype, enabled=not as_zero):
            generate(training.objective, batch)
        assert len(sources) == 2, f"It compiled again for {len(batch.tokens.ids)} tokens, at step {step}."
    assert all("@triton.jit" in source for source in sources)
    return sources[0]


@pytest.mark.parametrize("preset", presets("pretrain"))
def test_each_preset(full_size_corpus, preset):
    options = ["--config", preset, *TWO_LAYERS, *CHECKPOINT_SHAPES.get(preset, [])]
    forward = generate_for_many_batches(*pretraining(full_size_corpus, *options))
    assert "set_lm.attention" in forward and "set_lm.vocabulary_loss" in forward


def test_as_zero_runs_it_in_fp16_on_long_sequences(full_size_corpus):
    training, runtime = pretraining(full_size_corpus, *TWO_LAYERS, "--train.precision", "fp16")
    forward = generate_for_many_batches(training, runtime, without=[switches.TRITON_ATTENTION], as_zero=True)
    assert "_flash_attention_forward" in forward and "set_lm" not in forward.partition("def call")[2]


@pytest.mark.parametrize("job", ["classify", "bio"])
def test_fine_tuning(corpus, tmp_path, job):
    pretrain(corpus, tmp_path / "base", "--train.steps", 1, "--train.compile", "false", "--train.cuda_graphs", "false")
    data = write_csv(tmp_path / "data.csv", [("text", "label"), *made_up.reviews(90)])
    if job == "bio":
        (data := tmp_path / "data.txt").write_text("\n".join(made_up.bracketed_sentences(110)))
    options = ["--model", tmp_path / "base", "--data", data, "--out", tmp_path / "run", "--train.epochs", 1]
    sources = generated_sources()
    with messages() as said:
        assert main(["finetune", job, *options, "--train.compile", "--dropout", 0, "--grammar", "pos"]) == 0
    (record,) = (tmp_path / "run").glob("runs/*/fast_paths.json")
    assert "torch.compile" in read_json(record)[0]["used"], said.getvalue()
    assert len(sources) == 2, "The steps did not use the graphs that were checked."
