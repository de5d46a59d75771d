"""A whole data set of labelled spans: reading each split, and holding out the splits that it lacks."""

from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np

from set_lm.errors import UserError
from set_lm.progress import say

from ..labels import spellings
from ..leaks import ModelView, copy_groups, overlaps_between
from ..read_options import ReadOptions
from ..reading import commonest, excerpt
from ..split_sources import SPLIT_NAMES, split_sources
from ..splits import TEST, TRAIN, VALIDATION, random_holdouts
from ..tables import require_encoding_applies
from .readers import BioFile, read_source
from .spans import Sentence, bracketed_words

HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class BioDataset:
    name: str  # as the user gave it
    given: dict[str, list[Sentence]]  # the splits that the data has
    groups: dict[str, np.ndarray]  # each sentence's group of copies
    notes: list[str]  # what was left out, and which splits have to be held out
    text_column: str | None

    def split(self, seed: int, groups: np.ndarray) -> tuple[dict[str, list[Sentence]], list[str]]:
        """All three splits, and their overlaps. Missing splits are held out of the training set in whole `groups`."""
        copies, missing = self.groups[TRAIN], [split for split in (TEST, VALIDATION) if split not in self.given]
        sides = random_holdouts(groups, missing, HELD_OUT_SHARE, seed)
        if empty := [split for split, side in sides.items() if not side.any()]:
            raise UserError(
                f"{self.name} has too few sentences for a {empty[0]} set: the model can tell "
                f"{len(np.unique(copies)):,} apart. In a CoNLL file, an empty line must end each sentence."
            )
        splits = self.given | {split: list(compress(self.given[TRAIN], side)) for split, side in sides.items()}
        crossing = overlaps_between({split: copies[sides[split]] for split in SPLIT_NAMES if split in sides})
        return _with_one_spelling_of_each_role(splits), [*crossing, *overlaps_between(self.groups)]


def read_bio(data: str, options: ReadOptions, view: ModelView | None = None) -> BioDataset:
    """Read a file, a folder or `hf:ID`. With a `view`, sentences that the model cannot tell apart count as copies."""
    notes: list[str] = []
    files = _read_files(data, options, notes)
    notes += dict.fromkeys(note for file in chain(*files.values()) for note in file.reading.notes)
    given = {split: [sentence for file in files[split] for sentence in file.sentences] for split in files}
    _require_usable(given, data, notes)
    for split in (split for split in SPLIT_NAMES if split not in given):
        notes.append(f"The data has no {split} set; {HELD_OUT_SHARE:.0%} of the sentences were held out for it.")
    _say_what_was_read(files, given)
    texts = {split: [(" ".join(one.words),) for one in sentences] for split, sentences in given.items()}
    groups = copy_groups(texts, view)
    return BioDataset(data, given, groups, notes, files[TRAIN][0].text_column)


def _with_one_spelling_of_each_role(splits: dict[str, list[Sentence]]) -> dict[str, list[Sentence]]:
    roles = spellings(span.role for sentences in splits.values() for one in sentences for span in one.spans)

    def respelled(sentence: Sentence) -> Sentence:
        if all(span.role == roles[span.role.casefold()] for span in sentence.spans):
            return sentence
        return replace(
            sentence, spans=tuple(span._replace(role=roles[span.role.casefold()]) for span in sentence.spans)
        )

    return {split: list(map(respelled, splits[split])) for split in SPLIT_NAMES}


def _read_files(data: str, options: ReadOptions, notes: list[str]) -> dict[str, list[BioFile]]:
    sources = split_sources(data, options.hub_config, notes)
    files = {split: [file for source in sources[split] for file in read_source(source, options)] for split in sources}
    require_encoding_applies(options.encoding, (file.source for file in chain(*files.values())))
    return files


def _require_usable(splits: dict[str, list[Sentence]], data: str, notes: list[str]) -> None:
    for split in dict.fromkeys([TRAIN, *splits]):
        sentences = splits.get(split, [])
        if any(sentence.spans for sentence in sentences):
            continue
        if split == TRAIN or all(sentence.is_raw for sentence in sentences):  # no tags were found at all
            purpose = "to train on" if split == TRAIN else f"in its {split} set"
            raise UserError(f"{data} has no labelled span {purpose}. Check --text_column and --label_column.")
        notes.append(f"Every tag of the {split} set is O, so any model's F1 on it is 0.")
    if all(len(sentence.words) == 1 for sentence in splits[TRAIN]):
        raise UserError(
            f"Every sentence in {data} is one word. With a word in each row, the words of a sentence need the "
            "same id in a column called sentence_id, or an empty row after them."
        )


def _say_what_was_read(files: dict[str, list[BioFile]], splits: dict[str, list[Sentence]]) -> None:
    for split, sentences in splits.items():
        name = files[split][0].reading.name if len(files[split]) == 1 else f"{len(files[split]):,} files"
        forms = dict.fromkeys(": ".join(filter(None, (file.form, file.reading.columns))) for file in files[split])
        words = sum(len(sentence.words) for sentence in sentences)
        say(f"Read {len(sentences):,} {split} sentences of {words:,} words from {name}, as {' and as '.join(forms)}")
    say(f"Spans by role: {commonest(span.role for sentence in splits[TRAIN] for span in sentence.spans)}")
    example = next(sentence for sentence in splits[TRAIN] if sentence.spans)
    say(f"An example: {excerpt(bracketed_words(example.words, example.spans))}")
