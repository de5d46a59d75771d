"""Finding the grammar options of a fine-tuning job that would have no effect. The readers check their own options."""

from collections.abc import Iterator

from set_lm.checkpoints.loading import load_config

from .config import FinetuneConfig
from .starting_point import starting_shape
from .variants import CompareConfig, variant_configs

_GRAMMAR_OPTIONS = {"fusion", "at", "grammar_init", "train.grammar_lr", "tagger"}


def unused_options(config: FinetuneConfig, named: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each option without effect, and why. In a comparison, an effect on one of the variants is enough."""
    if not named & _GRAMMAR_OPTIONS:
        return
    runs: list[FinetuneConfig] = [config]
    adds = "--grammar pos"
    if isinstance(config, CompareConfig):
        runs, adds = list(variant_configs(config).values()), "the variant pos-add-input"
    shapes = [starting_shape(run) for run in runs]
    if config.grammar not in ("pos", "dep"):
        reason = "it needs --grammar pos or dep, and in compare each variant's name sets it"
        yield from (("fusion", reason), ("at", reason))
    if not any(run.grammar in ("pos", "dep") and load_config(run.model).grammar_table == "none" for run in runs):
        yield "grammar_init", f"no new grammar table is made ({adds} makes one for a model that has none)"
    if all(shape.grammar_table == "none" for shape in shapes):
        yield "train.grammar_lr", f"the model has no grammar table ({adds} adds one)"
    if not any("pos" in (shape.grammar, shape.grammar_table) for shape in shapes):
        yield "tagger", f"the model reads no part-of-speech tags ({adds} adds them)"
