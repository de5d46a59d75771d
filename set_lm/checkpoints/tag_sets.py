"""Choosing the tagger and the tag set of a job, given those that its model or tokenizer was saved with."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from set_lm.errors import UserError, damage_reported
from set_lm.text.annotators import ENGLISH_TAGGERS
from set_lm.text.given_annotator import GIVEN
from set_lm.text.pipeline_annotator import PIPELINE_PREFIX, PipelineAnnotator, tag_choices
from set_lm.text.saved_files import read_settings
from set_lm.text.shape_annotator import SHAPE, SHAPES
from set_lm.text.tagged_text import NO_TAG
from set_lm.text.tags import PENN_TAGS, TagSet

from .finding import model_folder

MOST_TAGS = 4000


class Tagging(NamedTuple):
    """Where tags come from, and the ids that they get."""

    tagger: str
    tag_set: TagSet

    @classmethod
    def saved_with(cls, name: str) -> "Tagging":
        """A checkpoint that was saved without a tagger gets NLTK's."""
        with damage_reported(f"Cannot load the tokenizer of {name}"):
            saved = read_settings(model_folder(name, with_weights=False) / "tokenizer_config.json")
            return cls(saved.get("tagger", "nltk"), TagSet(saved["tag_ids"]) if saved.get("tag_ids") else PENN_TAGS)

    def knows_tags_of(self, tagger: str, given: Counter[str]) -> bool:
        """Whether the tags of `tagger` belong to this tag set. `given` counts those that came with the data."""
        is_own = tagger == self.tagger and tagger != GIVEN
        return is_own or any(map(self.tag_set.covers, _tags_of(tagger, given)))

    def for_learning(self, tagger: str, given: Counter[str]) -> "Tagging":
        """A tag set with an id for every tag of `tagger`. If the tags are of a known set, they keep their ids."""
        if tagger == self.tagger and tagger != GIVEN:
            return self
        if tagger in ENGLISH_TAGGERS:
            return Tagging(tagger, PENN_TAGS)
        choices = _tags_of(tagger, given)
        known = ((one, tags) for one in (self.tag_set, PENN_TAGS) for tags in choices if one.covers(tags))
        start, tags = next(known, (TagSet({}), choices[0]))
        if (count := len(start.ids.keys() | tags.keys())) > MOST_TAGS:
            raise UserError(f"There are {count:,} different tags, and the limit is {MOST_TAGS:,}. Check --tag_column.")
        return Tagging(tagger, start.extended(tags))

    def tokenizer_options(self, saved: "Tagging") -> dict[str, Any]:
        """What to override when loading the tokenizer that has the `saved` tagging."""
        other_tagger = {} if self.tagger == saved.tagger else {"tagger": self.tagger, "spacy_model": None}
        return other_tagger | {"tag_ids": self.tag_set.ids}


def resolved_tagger(tagger: str) -> str:
    """The value of --tagger as a tokenizer saves it. The folder of a pipeline must be found from anywhere."""
    folder = Path(tagger.removeprefix(PIPELINE_PREFIX)).expanduser()
    is_folder = tagger.startswith(PIPELINE_PREFIX) and (folder / "meta.json").is_file()
    return f"{PIPELINE_PREFIX}{folder.resolve()}" if is_folder else tagger


def _tags_of(tagger: str, given: Counter[str]) -> list[Counter[str]]:
    """Each kind of tags that `tagger` can give, the preferred one first."""
    if tagger in ENGLISH_TAGGERS:
        return [Counter(PENN_TAGS.ids.keys())]
    if tagger == SHAPE:
        return [Counter(SHAPES)]
    if tagger != GIVEN:
        with damage_reported(f"Cannot use --tagger {tagger}"):
            PipelineAnnotator.installed_model(tagger)
            return list(map(Counter, tag_choices(tagger)))
    if given.keys() <= {NO_TAG}:
        raise UserError("No word of the data has a tag. Name the column that holds the tags with --tag_column.")
    return [given]
