"""Finds the options of a pretraining command that would have no effect."""

from collections.abc import Iterator

from set_lm.checkpoints.loading import lacks_mlm_head, load_model
from set_lm.model.heads import SetForPreTraining

from .config import PretrainConfig
from .warm_start import with_true_shape


def unused_options(config: PretrainConfig, named: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each such option with the reason. Only those in `named`, which the user gave, need checking."""
    if not (start := config.model.continue_from):
        return
    takes_all_weights = f"the run goes on from {start}, which gives all its weights"
    yield "model.embeddings_from", takes_all_weights
    for size in (size for size in ("layers", "heads", "width") if f"model.{size}" in named):
        if (true := getattr(with_true_shape(config.model), size)) != getattr(config.model, size):
            yield f"model.{size}", f"the run goes on from {start}, which has {true}"
    # The tuned start also sets the output bias of a new head.
    if "model.start" in named and not lacks_mlm_head(*load_model(SetForPreTraining, start)):
        yield "model.start", takes_all_weights
