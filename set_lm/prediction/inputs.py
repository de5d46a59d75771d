"""The input of `set-lm predict`: the lines of a file or of standard input, or the rows of a table."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import yaml

from set_lm.checkpoints.finding import CONFIG, FINAL, model_folder
from set_lm.data.columns import Column, has_columns, is_blank
from set_lm.data.english import CHARS_SAMPLED, check_english
from set_lm.data.given_tags import count_tags, unknown_tag_notes, with_given_tags
from set_lm.data.labelled_file import PAIR_OPTION, TEXT_NAMES, TEXT_OPTION, refuse_nested, text_columns
from set_lm.data.labels import cell_text
from set_lm.data.reading import Reading
from set_lm.data.tables import Table, is_table, read_table
from set_lm.data.textfile import checked_lines, codec_named, open_text
from set_lm.data.word_lines import TagColumn
from set_lm.errors import UserError, damage_reported, require_file
from set_lm.progress import say
from set_lm.tasks.task import Text, text_fields
from set_lm.text.tags import TagSet

_ROWS_TO_JUDGE = 200


class Input(NamedTuple):
    number: int  # of the line or row
    text: Text
    cells: dict[str, Any] | None = None  # for a table: `row`, and then the row's own cells by their names in the output


def columns_named_in_run(model: str) -> list[str]:
    """A classifier of version 0.1.0 does not record its columns, but the settings of its run have those given."""
    folder = model_folder(model, with_weights=False).resolve()
    if folder.name != FINAL or not (file := folder.with_name(CONFIG)).is_file():
        return []
    with damage_reported(f"Could not read {file}"):
        settings = yaml.safe_load(file.read_bytes())
        text, pair = settings.get("text_column"), settings.get("pair_column")
    if "pair_column" not in settings or not (text or pair):  # a span labeller's column may hold brackets
        return []
    return [text or TEXT_NAMES[0], *filter(None, [pair])]


def has_table(path: Path | None, names: list[str], encoding: str) -> bool:
    """Whether `path` is certainly a table, or starts with a tab-separated header that includes `names`."""
    if path and is_table(path, encoding):
        return True
    if not (path and names and path.is_file()):  # a pipe can be read only once
        return False
    with open_text(path, encoding) as file:
        header = next(checked_lines(file, path), "").split("\t")
    return len(header) > 1 and has_columns(header, [Column("", (name,)) for name in names])


def read_rows(
    path: Table, columns: list[Column], encoding: str, reserved: frozenset[str], quiet: bool = False
) -> Iterator[Input]:
    """`reserved` are the names that the answers take. Each cell is kept as it is written, even an error like #N/A."""
    reading = Reading(path.name, verbatim=True, keeps_whole_rows=True)
    for count, (number, cells) in enumerate(read_table(path, columns, encoding, reading)):
        if count == 0:
            # A text column that already has the answer's name for it appears only once.
            sides = ((TEXT_OPTION, "text"), (PAIR_OPTION, "text_pair"))
            reserved -= {name for option, name in sides if reading.taken.get(option) == name}
            if not quiet:
                say(f"Reading {path.name}: {reading.columns}")
        refuse_nested(cells, path, number)
        cells = cells[:1] if not columns[-1].required and cells[-1] is None else cells
        text = tuple(cell if isinstance(cell, str) else cell_text(cell) for cell in cells)
        own = _own_cells(*reading.whole_row, reserved)
        yield Input(number, text, {"row": number} | own | text_fields(text))
    for note in () if quiet else reading.notes:
        say(note)


def read_all_texts(
    name: str, trained_on: list[str], is_pair: bool | None, encoding: str, tags: TagColumn | None
) -> list[Text]:
    """The texts of a file that `set-lm predict` would read, without the empty ones. Any labels are left unread."""
    path = require_file(name)
    if tags or has_table(path, trained_on, encoding):
        columns = text_columns((None, None), trained_on, is_pair)
        inputs = read_rows(with_given_tags(path, tags), columns, encoding, frozenset())
    else:
        inputs = read_texts(path, encoding, is_pair)
    if not (texts := [one.text for one in inputs if all(map(str.strip, one.text))]):
        raise UserError(f"{name} holds no text.")
    return texts


def with_tags_checked(inputs: Iterator[Input], tag_set: TagSet, name: str) -> Iterator[Input]:
    """Tags of another tag set are refused before the first answer, and a few unknown ones are reported at the end."""
    start = list(islice(inputs, _ROWS_TO_JUDGE))
    unknown_tag_notes(tag_set, count_tags(side for one in start for side in one.text), name)
    counts: Counter[str] = Counter()
    for one in chain(start, inputs):
        counts.update(count_tags(one.text))
        yield one
    for note in unknown_tag_notes(tag_set, counts, name):
        say(note)


def with_language_checked(inputs: Iterator[Input], tagger: str, name: str) -> Iterator[Input]:
    """Say so if the first inputs are plainly not English. None is held back for that, since a user may be typing."""
    sample, size = [], 0
    while size < CHARS_SAMPLED and (one := next(inputs, None)):
        yield one
        sample.append(one.text[0])
        size += len(one.text[0]) + 1
    check_english(sample, name, tagger, may_go_on=True)
    yield from inputs


def _own_cells(header: Iterable[Any], cells: Iterable[Any], reserved: frozenset[str]) -> dict[str, Any]:
    """A row's cells by name. An empty cell without a header, as a trailing separator gives, is no part of the table."""
    written = tuple("" if is_blank(name) else str(name) for name in header)
    named = zip(_output_names(written, reserved), written, cells, strict=False)
    return {name: cell for name, has_name, cell in named if has_name or not is_blank(cell)}


@lru_cache(maxsize=64)
def _output_names(header: tuple[str, ...], reserved: Collection[str]) -> list[str]:
    """A column keeps its name if it can. A second `note` becomes `note_2`, and a reserved `label` is `input_label`."""
    names, taken, seen = [], {*header, *reserved}, {""}
    for number, name in enumerate(header, start=1):
        if name in seen or name in reserved:
            stem = f"input_{name}" if name in reserved else name or f"column_{number}"
            candidates = (stem if copy == 1 else f"{stem}_{copy}" for copy in range(1, len(taken) + 2))
            name = next(candidate for candidate in candidates if candidate not in taken)
        names.append(name)
        seen.add(name)
        taken.add(name)
    return names


def read_texts(path: Path | None, encoding: str, is_pair: bool | None) -> Iterator[Input]:
    if path:
        with open_text(path, encoding) as file:
            yield from _read_lines(file, path, is_pair)
        return
    if sys.stdin.isatty():
        say(f"Type {'two texts with a tab between them' if is_pair else 'a text'} on each line. Ctrl-D ends.")
    try:
        # Open it anew, because a thread that is blocked on the lock of sys.stdin would crash Python at exit.
        with open(sys.stdin.fileno(), encoding=codec_named(encoding), closefd=False) as file:
            yield from _read_lines(file, "standard input", is_pair)
    except UnicodeError as error:
        raise UserError(f"Standard input is not {encoding} text. Name its encoding with --encoding.") from error


def _read_lines(file: TextIO, name: object, is_pair: bool | None) -> Iterator[Input]:
    for number, line in enumerate(checked_lines(file, name), start=1):
        line = line.removesuffix("\n")
        if is_pair is False or (is_pair is None and "\t" not in line):
            yield Input(number, (line,))
        elif line.count("\t") == 1:
            yield Input(number, tuple(line.split("\t")))
        elif not line.strip():
            yield Input(number, ("", ""))
        else:
            raise UserError(f"{name}, line {number}: this model takes two texts, with one tab between them.")
