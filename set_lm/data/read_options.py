"""The options that say how to read a labelled file."""

from typing import NamedTuple

from .word_lines import TagColumn


class ReadOptions(NamedTuple):
    """A column that is None is found by its usual names."""

    encoding: str = "utf-8"
    text_column: str | None = None
    label_column: str | None = None
    pair_column: str | None = None
    hub_config: str | None = None
    tags: TagColumn | None = None  # set if the tags that the model reads come with the data
