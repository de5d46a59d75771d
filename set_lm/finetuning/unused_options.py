"""Finding the options of a fine-tuning job that have no effect. The readers check those that the data decides."""

from collections.abc import Iterator
from itertools import chain

from set_lm.checkpoints.loading import load_config
from set_lm.text.given_annotator import GIVEN

from .config import ClassifyConfig, FinetuneConfig
from .job_tags import job_tagger
from .starting_point import starting_shape
from .variants import CompareConfig, variant_configs

_GRAMMAR_OPTIONS = {"fusion", "at", "grammar_init", "train.grammar_lr", "tagger"}


def unused_options(config: FinetuneConfig, named: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each option without effect, and why. In a comparison, an effect on one of the variants is enough."""
    if isinstance(config, ClassifyConfig) and config.dev:
        yield "dev_share", "it cuts a dev set from --data, but --dev gives one"
    elif isinstance(config, ClassifyConfig) and config.dev_share == 0:
        yield "dev_share", "a run is scored on a dev set, so without --dev the share must be above 0"
    runs: list[FinetuneConfig] = [config]
    adds = "--grammar pos"
    if isinstance(config, CompareConfig):
        runs, adds = list(chain(*variant_configs(config).values())), "the variant pos-add-input"
    if "tag_column" in named and GIVEN not in map(job_tagger, runs):
        yield "tag_column", "it names the tags for --tagger given"
    if not named & _GRAMMAR_OPTIONS:
        return
    shapes = [starting_shape(run) for run in runs]
    if config.grammar not in ("pos", "dep"):
        reason = "it needs --grammar pos or dep, and in compare each variant's name sets it"
        yield from (("fusion", reason), ("at", reason))
    if not any(run.grammar in ("pos", "dep") and load_config(run.model).grammar_table == "none" for run in runs):
        yield "grammar_init", f"no new grammar table is made ({adds} makes one for a model that has none)"
    if all(shape.grammar_table == "none" for shape in shapes):
        yield "train.grammar_lr", f"the model has no grammar table ({adds} adds one)"
    if not any(shape.reads_tags for shape in shapes):
        yield "tagger", f"the model reads no part-of-speech tags ({adds} adds them)"
