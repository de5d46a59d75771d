"""Settings of `set-lm prepare`."""

import re
from dataclasses import dataclass, field
from typing import Literal

from set_lm.errors import UserError, require_at_least

Layout = Literal["wrapped", "paragraphs", "sentences"]


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How a source is read. A source's YAML file may set each of these for that source alone.

    Args:
        column: The column that holds the text, in tables and Hub datasets. Found by its usual names if unset.
        encoding: The encoding of text files, as NAME for all or PATTERN=NAME for some. May be repeated.
            UTF-8 if unset.
        layout: How plain text uses its lines. Judged for each file if unset.
        hub_config: The config of a Hub dataset.
        split: The split of a Hub dataset. `train` if unset.
        revision: The branch, tag or commit of a Hub dataset.
        max_documents: Read at most this many documents of each source.
        max_words: Stop reading each source at the line that reaches this many words.
    """

    column: str | None = None
    encoding: str | list[str] = field(default_factory=list)
    layout: Layout | None = None
    hub_config: str | None = None
    split: str | None = None
    revision: str | None = None
    max_documents: int | None = None
    max_words: int | None = None

    def __post_init__(self) -> None:
        require_at_least(1, self, "max_documents", "max_words")


@dataclass(frozen=True, kw_only=True)
class PrepareConfig(SourceOptions):
    """Split, tag and de-duplicate text, and write it as shards for pretraining.

    Args:
        sources: Files, folders, globs, Hub datasets as hf:ID, presets (wikipedia, books) or source YAML files.
        out: The folder for the corpus. Running the same command again finishes it.
        workers: Processes that tag text. One for each core if unset.
        tokenizer: A BERT checkpoint or a SET model, by Hub name or folder, whose vocabulary is used.
        max_sentence_words: Longer sentences are dropped.
        validation_share: The share of the corpus to hold out, in whole documents.
        task: I/N does only the I-th of N shares of the work, counted from 0. The last to finish writes the corpus.
    """

    sources: list[str]
    out: str
    workers: int | None = None
    tokenizer: str = "google-bert/bert-base-uncased"
    max_sentence_words: int = 128
    validation_share: float = 0.01
    task: str = "0/1"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "workers", "max_sentence_words")
        if not 0 < self.validation_share < 1:
            raise UserError(f"--validation_share is {self.validation_share}; pretraining needs one between 0 and 1.")
        if not re.fullmatch(r"\d+/\d+", self.task) or self.task_number >= self.task_count:
            raise UserError(f"--task is {self.task}; it must be I/N, with I from 0 to N - 1.")

    @property
    def task_number(self) -> int:
        return int(self.task.partition("/")[0])

    @property
    def task_count(self) -> int:
        return int(self.task.partition("/")[2])


@dataclass(frozen=True, kw_only=True)
class InspectConfig:
    """Check a corpus and show its statistics and some tagged sentences.

    Args:
        corpus: A folder from `set-lm prepare`.
        jsonl: Print every sentence's document number, tokens and tags instead.
        samples: How many sentences to show.
        figure: Draw sentence lengths and tag frequencies into this .png, .svg or .pdf file.
    """

    corpus: str
    jsonl: bool = False
    samples: int = 5
    figure: str | None = None

    def __post_init__(self) -> None:
        require_at_least(0, self, "samples")
        if self.figure and self.jsonl:
            raise UserError("--jsonl prints only the sentences. Ask for --figure in a command of its own.")
        if self.figure and not self.figure.lower().endswith((".png", ".svg", ".pdf")):
            raise UserError(f"--figure is {self.figure}; it must end in .png, .svg or .pdf.")
