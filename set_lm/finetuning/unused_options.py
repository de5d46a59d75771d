"""The options of a fine-tuning job that would have nothing to act on."""

from collections.abc import Iterator
from pathlib import Path

from set_lm.support.hub import HUB_PREFIX
from set_lm.support.textfile import format_suffix
from set_lm.training.loading import load_config

from .compare import CompareConfig, variant_configs
from .config import BioConfig, ClassifyConfig, FinetuneConfig
from .variant import starting_shape

_GRAMMAR_OPTIONS = {"fusion", "at", "grammar_init", "train.grammar_lr", "tagger"}
_BINARY_FORMATS = (".parquet", ".xlsx")


def unused_options(config: FinetuneConfig, named: set[str]) -> Iterator[tuple[str, str]]:
    """Each such option with the reason. Only those among `named` have to be looked at."""
    if named & _GRAMMAR_OPTIONS:
        yield from _unused_grammar_options(config)
    if isinstance(config, ClassifyConfig):
        if config.dev:
            yield "dev_share", "the dev set is the file that --dev names"
        if all(format_suffix(Path(file)) in _BINARY_FORMATS for file in (config.data, config.dev, config.test) if file):
            yield "encoding", "no text file is read"
    if isinstance(config, BioConfig):
        is_on_hub = config.data.startswith(HUB_PREFIX)
        if not is_on_hub:
            yield "hub_config", f"--data is no Hub dataset, whose name would start with {HUB_PREFIX}"
        if is_on_hub or format_suffix(Path(config.data)) in _BINARY_FORMATS:
            yield "encoding", "no text file is read"


def _unused_grammar_options(config: FinetuneConfig) -> Iterator[tuple[str, str]]:
    """In a comparison, an option applies if it acts on any of the variants."""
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
