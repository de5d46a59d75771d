"""Settings of `set-lm prepare` and `set-lm inspect`."""

import re
from dataclasses import dataclass, field
from typing import Literal

from set_lm.errors import UserError, require_at_least
from set_lm.settings.taggers import require_tagger

Layout = Literal["wrapped", "paragraphs", "sentences"]


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How a source is read. A source's YAML file may set each of these for that source alone.

    Args:
        column: The column that holds the text, in tables and Hub datasets. If unset, it is found by its usual names.
        tag_column: With --tagger given, the column that holds the words' tags. If unset, it is upos in CoNLL-U,
            and is otherwise found by its usual names or its contents.
        encoding: The encoding of text files: NAME for all files, or PATTERN=NAME for some. The option may be
            repeated. If unset, files are read as UTF-8.
        layout: Whether plain text is hard-wrapped, has a paragraph on each line, or has a sentence on each line.
            If unset, this is detected for each file.
        hub_config: The configuration of a Hub dataset that has several.
        split: The split of a Hub dataset to read. If unset, it is `train`.
        revision: The branch, tag or commit of a Hub dataset to read.
        max_documents: Read at most this many documents of each source.
        max_words: Stop reading each source at the line that reaches this many words.
    """

    column: str | None = None
    tag_column: str | None = None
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
        sources: The text to read: files, folders, glob patterns, Hub datasets as hf:ID, the presets wikipedia and
            books, or YAML files that describe a source.
        out: The folder for the corpus. Running the same command again finishes an interrupted one.
        workers: The number of processes that tag text. If unset, there is one for each core.
        tokenizer: Use the vocabulary of this checkpoint, given by its Hub name or its folder.
        tagger: Where the tags come from: nltk or spacy for English, spacy:MODEL for any spaCy pipeline, or given for
            tags in the sources. If unset, it is the tagger of --tokenizer, or NLTK's if that has none.
        max_sentence_words: Sentences with more words than this are dropped.
        validation_share: The share of the corpus to hold out for validation, in whole documents.
        task: To spread the work over N jobs, give each one I/N, with I counted from 0. The last job to finish writes
            the corpus.
    """

    sources: list[str]
    out: str
    workers: int | None = None
    tokenizer: str = "google-bert/bert-base-uncased"
    tagger: str | None = None
    max_sentence_words: int = 128
    validation_share: float = 0.01
    task: str = "0/1"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "workers", "max_sentence_words")
        require_tagger(self.tagger)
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
        corpus: The folder of a corpus that `set-lm prepare` has made.
        jsonl: Print every sentence as a line of JSON, with its document number, tokens and tags, and nothing else.
        samples: Show this many sentences.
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
