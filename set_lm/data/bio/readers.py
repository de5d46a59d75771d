"""Reading a file of labelled spans. Its contents decide the format: CoNLL columns, bracketed text or a table."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

from set_lm.errors import UserError
from set_lm.hub import open_dataset, stream_rows
from set_lm.progress import counted

from ..columns import Column
from ..delimited import Row
from ..labels import VERDICT_COLUMN, accepted_rows, cell_text, label_text
from ..read_options import ReadOptions
from ..reading import Reading
from ..tables import (
    COMMENT,
    ERROR_CELLS,
    SKIPPED_COMMENTS,
    TABLE_SUFFIXES,
    UNREADABLE_TABLE_SUFFIXES,
    is_bookkeeping,
    read_table,
    rows_of_records,
)
from ..textfile import checked_lines, format_suffix, open_text
from .conll import SKIPPED_ERRORS, looks_like_conll, read_conll
from .spans import BRACKET_OPENING, Sentence, parse_brackets, tagged_sentence

_RARELY = 0.1  # a word such as `[Photo:` does not make a CoNLL file a bracketed one
_NOT_DATA = re.compile(r"\.|(licen[cs]e|readme|copying)", re.IGNORECASE)
_LINE_ID = re.compile(r"[A-Za-z_-]{0,12}(\d{1,9})([.):]?)\s")
_NUMBER_SIGN = re.compile(r"# \d")  # as in "# 4 is mine"
_TEXT_NAMES = ("tokens", "words", "annotation", "answer_annotation", "annot_utt", "text", "sentence", "utterance")
_TAG_NAMES = ("tags", "labels", "ner_tags", "bio_tags", "slots")


@dataclass(frozen=True)
class BioFile:
    """The sentences of one file, or of one split of a Hub dataset."""

    path: Path
    sentences: list[Sentence]
    reading: Reading
    form: str  # the format, in words for the user
    text_column: str | None = None  # set if a table's column holds plain text, which `set-lm predict` could read too


def data_entries(folder: Path) -> list[Path]:
    """The files and folders that may hold data, which leaves out hidden files, licences and READMEs."""
    return sorted(path for path in folder.iterdir() if not (_NOT_DATA.match(path.name) or is_bookkeeping(path)))


def _lines(path: Path, options: ReadOptions) -> list[str]:
    with open_text(path, options.encoding) as file:
        return list(checked_lines(file, path))


def read_path(path: Path, options: ReadOptions) -> list[BioFile]:
    if path.name == "seq.in" or (path / "seq.in").exists():
        return [_read_parallel(path if path.is_dir() else path.parent, options)]
    if path.is_dir():
        return [file for entry in data_entries(path) for file in read_path(entry, options)]
    suffix, reading = format_suffix(path), Reading(path.name)
    is_table = suffix in (*TABLE_SUFFIXES, *UNREADABLE_TABLE_SUFFIXES)
    lines = [] if is_table and suffix != ".tsv" else _lines(path, options)
    filled = [line.strip() for line in lines if not (line.isspace() or line.startswith("#"))]
    with_brackets = sum(bool(BRACKET_OPENING.search(line)) for line in filled)
    if with_brackets < _RARELY * len(lines) and looks_like_conll(lines):
        sentences = read_conll(lines, path, options.label_column, options.text_column, reading)
        return [BioFile(path, sentences, reading, "a word a line")]
    # Bracketed lines with tabs are a table too. Otherwise their other cells, such as an id, would become words.
    if is_table or (with_brackets and all("\t" in line for line in filled)):
        return [_read_rows(read_table(path, _columns(options), options.encoding, reading), path, reading)]
    if not with_brackets:
        raise UserError(f"{path} holds neither [Role: words] brackets nor CoNLL columns with a BIO tag on each line.")
    _refuse_columns(path, options)
    _refuse_ids(lines, filled, path)
    return [BioFile(path, list(_read_brackets(lines, path, reading)), reading, "bracketed text")]


def _refuse_columns(path: Path, options: ReadOptions) -> None:
    if options.text_column or options.label_column:
        raise UserError(f"{path} has no columns. Leave --{'text' if options.text_column else 'label'}_column out.")


def _refuse_ids(lines: list[str], filled: list[str], path: Path) -> None:
    """Refuse bracketed text in which most lines hold an id or another cell, which would be read as words."""
    if 2 * sum("\t" in line for line in filled) > len(filled):
        odd = next(line for line in filled if "\t" not in line)
        number = [line.strip() for line in lines].index(odd) + 1
        raise UserError(f"{path}, line {number}, has no tab, though most lines are columns with tabs. Add its cells.")
    # A sentence may open with a quantity, so a bare number counts as an id only if it is above the one before.
    openings = [match for line in filled if (match := _LINE_ID.match(line))]
    ids = 1 + sum(bool(now[2]) or int(now[1]) > int(before[1]) for before, now in pairwise(openings))
    if ids > max(0.8 * len(filled), 2):
        raise UserError(
            f"Most lines of {path} open with a rising number or an id, such as {openings[0][0].strip()!r}, which "
            "would be read as a word. Remove them."
        )


def _read_brackets(lines: list[str], path: Path, reading: Reading) -> Iterator[Sentence]:
    """A line that starts with # is a comment, unless it has a span of a role that other lines use too."""

    def roles_in(line: str) -> set[str]:
        return {role.casefold() for role in BRACKET_OPENING.findall(line)}

    roles = {role for line in lines if not COMMENT.match(line) for role in roles_in(line)}
    for number, line in enumerate(counted(lines, f"Reading {path.name}", len(lines)), start=1):
        if COMMENT.match(line) and roles.isdisjoint(roles_in(line)):
            reading.count(SKIPPED_COMMENTS, number)
        elif COMMENT.match(line) and not _NUMBER_SIGN.match(line):
            raise UserError(
                f"{path}, line {number}, opens with # but has labelled spans. If it is a comment, delete it. If it is "
                "a sentence, write its # as [O: #]."
            )
        elif line.strip() in ERROR_CELLS:
            reading.count(SKIPPED_ERRORS, number)
        elif not line.isspace():
            yield parse_brackets(line, f"{path}, line {number}")


def _read_parallel(folder: Path, options: ReadOptions) -> BioFile:
    """Each line of `seq.in` holds a sentence, and the same line of `seq.out` holds its tags."""
    path = folder / "seq.in"
    _refuse_columns(path, options)
    pairs = zip_longest(_lines(path, options), _lines(folder / "seq.out", options), fillvalue="")
    sentences = [
        tagged_sentence(words.split(), tags.split(), f"{path} with seq.out, line {number},")
        for number, (words, tags) in enumerate(counted(pairs, "Reading seq.in"), start=1)
    ]
    return BioFile(path, [one for one in sentences if one.words], Reading(path.name), "seq.in and seq.out")


def _columns(options: ReadOptions) -> list[Column]:
    return [
        replace(Column.named("--text_column", options.text_column, _TEXT_NAMES), ranked=len(_TEXT_NAMES)),
        Column.named("--label_column", options.label_column, _TAG_NAMES, required=False),
        Column("frames", ("frames",), required=False),
        Column("predicate", ("predicate",), required=False),
        VERDICT_COLUMN,
    ]


def _read_rows(rows: Iterable[Row], path: Path, reading: Reading) -> BioFile:
    """Each row holds bracketed text, words and tags, or words and a list of frames with a predicate and tags."""
    sentences: list[Sentence] = []
    first_without_labels, has_tags, has_plain_text = None, False, False
    accepted = accepted_rows(counted(rows, f"Reading {reading.name}"), reading)
    for number, (text, tags, frames, predicate, _) in accepted:
        where = f"{path}, line {number}"
        if not (tags or (text if isinstance(text, list) else cell_text(text))):
            reading.count("skipped {} rows without a text", number)
        elif tags is None and frames is None:
            if isinstance(text, list | dict):
                raise UserError(f"{where} has words but no tags. Name their column with --label_column.")
            sentences.append(parse_brackets(cell_text(text), where))
            first_without_labels = first_without_labels or (None if sentences[-1].spans else number)
        elif frames == []:
            reading.count("skipped {} rows without a frame", number)
        else:
            has_tags, has_plain_text = True, isinstance(text, str)
            sentences += _framed(text, [{"tags": tags, "predicate": predicate}] if frames is None else frames, where)
    if has_tags and first_without_labels:
        raise UserError(f"{path}, line {first_without_labels}, has no tags, though other rows have. Add or remove it.")
    return BioFile(path, sentences, reading, "a table", reading.taken["--text_column"] if has_plain_text else None)


def _framed(text: Any, frames: Any, where: str) -> Iterator[Sentence]:
    """One sentence for each frame of a row. A frame is a list of tags, and perhaps the predicate that they describe."""
    words = text if isinstance(text, list) else cell_text(text).split()
    if odd := [word for word in words if word is None or isinstance(word, list | dict)]:
        raise UserError(f"{where} has {str(odd[0])[:40]} where a word belongs. Its words must be a list of strings.")
    if not isinstance(frames, list):
        raise UserError(f"{where}: its frames must be a list.")
    for frame in frames:
        if not isinstance(frame, dict) or not isinstance(frame.get("tags"), list | str):
            raise UserError(f"{where}: its tags must be a list, and each frame an object with predicate and tags.")
        tags = frame["tags"].split() if isinstance(frame["tags"], str) else frame["tags"]
        places = frame.get("predicate")
        places = [] if places in (None, "") else places if isinstance(places, list) else [places]
        numbers = tuple(int(digits) if (digits := label_text(place)).isdecimal() else place for place in places)
        if words or tags:
            yield tagged_sentence(words, tags, where, numbers)


def read_hub_split(name: str, hub_split: str, options: ReadOptions) -> BioFile:
    stream, _ = open_dataset(name, options.hub_config, hub_split)
    reading = Reading(f"{name} {hub_split}")
    records = list(counted(stream_rows(stream, name), f"Fetching {reading.name}"))
    header = list(records[0]) if records else []
    rows = rows_of_records(records, header, stream.features, _columns(options), reading, name)
    return _read_rows(rows, Path(reading.name), reading)
