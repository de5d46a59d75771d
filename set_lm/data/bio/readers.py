"""Reading a file of labelled spans. Its contents decide the format: CoNLL, CoNLL-U, bracketed text or a table."""

import re
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from pathlib import Path

from set_lm.errors import UserError
from set_lm.progress import counted

from ..conllu import CONLLU_SUFFIX, is_conllu
from ..folders import data_entries
from ..headers import COMMENT, SKIPPED_COMMENTS
from ..read_options import ReadOptions
from ..reading import Reading
from ..tables import ERROR_CELLS, TABLE_SUFFIXES, UNREADABLE_TABLE_SUFFIXES, Table
from ..textfile import checked_lines, format_suffix, open_text
from .conll import SKIPPED_ERRORS, looks_like_conll, read_conll
from .conllu_spans import read_conllu_spans
from .input_tags import require_input_tags
from .span_tables import BioFile, read_span_table
from .spans import BRACKET_OPENING, Sentence, parse_brackets, tagged_sentence
from .word_rows import has_sparse_ids

_RARELY = 0.1  # a word such as `[Photo:` does not make a CoNLL file a bracketed one
_LINE_ID = re.compile(r"[A-Za-z_-]{0,12}(\d{1,9})([.):]?)\s")
_NUMBER_SIGN = re.compile(r"# \d")  # as in "# 4 is mine"


def _lines(path: Path, options: ReadOptions) -> list[str]:
    with open_text(path, options.encoding) as file:
        return list(checked_lines(file, path))


def read_source(source: Table, options: ReadOptions) -> list[BioFile]:
    files = _read_path(source, options) if isinstance(source, Path) else [read_span_table(source, options)]
    for file in files if options.tags else ():
        require_input_tags(file.sentences, file.source)
    return files


def _read_path(path: Path, options: ReadOptions) -> list[BioFile]:
    if path.name == "seq.in" or (path / "seq.in").exists():
        return [_read_parallel(path if path.is_dir() else path.parent, options)]
    if path.is_dir():
        return [file for entry in data_entries(path) for file in _read_path(entry, options)]
    suffix, reading = format_suffix(path), Reading(path.name)
    is_table = suffix in (*TABLE_SUFFIXES, *UNREADABLE_TABLE_SUFFIXES)
    lines = [] if is_table and suffix != ".tsv" else _lines(path, options)
    filled = [line.strip() for line in lines if not (line.isspace() or line.startswith("#"))]
    with_brackets = sum(bool(BRACKET_OPENING.search(line)) for line in filled)
    is_sparse = has_sparse_ids(lines)
    if with_brackets < _RARELY * len(lines) and not is_sparse and looks_like_conll(lines):
        sentences = read_conll(lines, path, options.label_column, options.text_column, reading, options.tags)
        return [BioFile(path, sentences, reading, "a word a line")]
    if suffix == CONLLU_SUFFIX or is_conllu(lines):
        return [BioFile(path, read_conllu_spans(lines, path, options, reading), reading, "CoNLL-U")]
    # Bracketed lines with tabs are a table too. Otherwise their other cells, such as an id, would become words.
    if is_table or is_sparse or (with_brackets and all("\t" in line for line in filled)):
        return [read_span_table(path, options)]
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
