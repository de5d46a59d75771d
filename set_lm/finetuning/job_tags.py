"""The tags of a fine-tuning job: where they come from, and whether the base model has learned their tag set."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from set_lm.checkpoints.loading import load_config
from set_lm.checkpoints.tag_sets import Tagging, resolved_tagger
from set_lm.data.english import check_english
from set_lm.data.given_tags import given_tags_of, shown_tags, unknown_tag_notes
from set_lm.data.reading import listed
from set_lm.data.splits import TRAIN, texts_of
from set_lm.data.word_lines import NEEDS_TAGS, TagColumn
from set_lm.errors import UserError
from set_lm.model.config import SetConfig
from set_lm.progress import say
from set_lm.text.annotators import ENGLISH_TAGGERS
from set_lm.text.given_annotator import GIVEN
from set_lm.text.tags import PENN_TAGS
from set_lm.training.run_folder import read_run

from .config import BioConfig, ClassifyConfig, FinetuneConfig


def job_tagger(config: FinetuneConfig) -> str:
    """The tagger that the user chose, or else the model's own if the job has a use for one."""
    if config.tagger:
        return resolved_tagger(config.tagger)
    if (own := Tagging.saved_with(config.model).tagger) == "nltk" or config.grammar == "none":
        return "nltk"
    return own if config.grammar == "pos" or load_config(config.model).reads_tags else "nltk"


def tag_column(config: ClassifyConfig | BioConfig) -> TagColumn | None:
    """The column to read given tags from, if the job needs any."""
    return TagColumn.of(config.tag_column) if job_tagger(config) == GIVEN else None


def job_tagging(config: FinetuneConfig, shape: SetConfig, splits: Mapping[str, Any]) -> Tagging:
    """The tagger and tag set of the model with this `shape`. Says what the user should know about them."""
    saved = Tagging.saved_with(config.model)
    tagger = job_tagger(config) if shape.reads_tags else "nltk"
    if splits and shape.uses_grammar and tagger in ENGLISH_TAGGERS:
        # --tagger cannot choose dependency labels, and a run that has started must be able to finish.
        may_go_on = bool(config.tagger or not shape.reads_tags or read_run(Path(config.out).expanduser()))
        check_english([text[0] for text in texts_of(splits[TRAIN])], "The training text", tagger, may_go_on)
    if not shape.reads_tags:  # the tagger may still have to find verbs, and so needs its own tag set
        return Tagging(tagger, PENN_TAGS)

    counts = {name: Counter(chain.from_iterable(given_tags_of(split))) for name, split in splits.items()}
    given = counts.get(TRAIN, Counter())
    if tagger == GIVEN and not given:
        raise UserError(f"With {config.model}, the job needs --tagger given and data that has tags. {NEEDS_TAGS}")
    has_learned_tags = load_config(config.model).reads_tags
    is_known = has_learned_tags and saved.knows_tags_of(tagger, given)
    tagging = saved._replace(tagger=tagger) if is_known else saved.for_learning(tagger, given)
    if has_learned_tags and not is_known:
        other = f"{config.model} has learned another tag set ({listed(list(saved.tag_set.ids))})"
        if shape.grammar_table == "dep":
            raise UserError(f"{other}, and its one grammar table cannot hold both new tags and dependency labels.")
        say(f"{other}. Its tags are dropped, and the new ones are learned from scratch, in a table of their own.")
    if tagger == GIVEN:
        say(f"The training set has {shown_tags(given)}")
        for note in chain(*(unknown_tag_notes(tagging.tag_set, counts[name], f"the {name} set") for name in counts)):
            say(note)
    return tagging
