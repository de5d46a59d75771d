"""Readers: each turns a file or a stream of records into passages of documents."""

import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from set_lm.data.columns import Column
from set_lm.data.conllu import is_conllu
from set_lm.data.fasttext import is_fasttext
from set_lm.data.json_tables import JSON_SUFFIXES, read_json
from set_lm.data.reading import Reading
from set_lm.data.tables import TABLE_SUFFIXES, read_table
from set_lm.data.textfile import MAX_LINE_CHARS, checked_lines, format_suffix, open_text
from set_lm.errors import UserError

from .config import Layout
from .conllu import conllu_lines, has_tagged_words
from .layout import SAMPLE_CHARS, cut_boilerplate, detect_layout, split_at_blank_lines

TABLE, JSON_LINES, WIKI_DOCS, CONLLU, PLAIN_TEXT = "a table", "JSON Lines", "<doc> elements", "CoNLL-U", "plain text"
PASSAGE_CHARS = 2_000_000
_TEXT_COLUMNS = ("text", "content", "body", "document", "article", "sentence")
_DOC_OPENING = re.compile(r"<doc(?: [^\n]*)?>")
_JSON_OPENING = re.compile(r'\{\s*"')
_ENTITY = re.compile(r"&#?\w{1,30};")  # with its semicolon, unlike the &copy=1 of an address
_TOP_LINES, _TOP_CHARS = 50, 20_000  # a file's form is judged by its start


@dataclass(frozen=True, slots=True)
class Passage:
    """A document, or a stretch of a long one."""

    text: str
    layout: Layout | None  # None means that it is detected from this text
    starts_document: bool = True
    boilerplate_chars: int = 0  # how much Project Gutenberg boilerplate was cut from around it


def text_column(name: str | None) -> Column:
    return Column.named("--column", name, _TEXT_COLUMNS)


def encoding_hint(path: Path) -> dict[str, str]:
    return {"advice": f"Name this file's encoding, as in --encoding {shlex.quote(f'{path.name}=latin-1')}"}


def _top(lines: Iterator[str]) -> list[str]:
    """The first lines, which include at least one that is not blank."""
    top, size, filled = [], 0, 0
    for line in lines:
        top.append(line)
        size, filled = size + len(line), filled + (not line.isspace())
        if filled and (filled >= _TOP_LINES or size >= _TOP_CHARS):
            break
    return top


def _first_record(top: list[str]) -> dict[str, Any]:
    """The JSON object on the first line that is not blank, if there is one."""
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(next((line for line in top if not line.isspace()), "")), dict):
            return record
    return {}


def _form_of_text(top: list[str], suffix: str) -> str:
    opening = next((line.strip() for line in top if not line.isspace()), "")
    if suffix in JSON_SUFFIXES or (_JSON_OPENING.match(opening) and (suffix != ".txt" or _first_record(top))):
        return JSON_LINES  # wikiextractor --json writes no suffix
    if _DOC_OPENING.fullmatch(opening):
        return WIKI_DOCS
    if suffix == ".conllu" or is_conllu(top):
        return CONLLU
    return TABLE if is_fasttext(top) else PLAIN_TEXT


def _is_table(path: Path) -> bool:
    return format_suffix(path) in set(TABLE_SUFFIXES) - set(JSON_SUFFIXES)


def form_of(path: Path, encoding: str) -> str:
    """How `read_file` will read this file."""
    if _is_table(path):
        return TABLE
    with open_text(path, encoding, **encoding_hint(path)) as file:
        return _form_of_text(_top(checked_lines(file, path)), format_suffix(path))


def was_misread_by_first_release(path: Path, encoding: str) -> bool:
    """Version 0.1.0 read rows of annotation as prose, and kept the escapes in wikiextractor's JSON."""
    if _is_table(path):
        return False
    with open_text(path, encoding, **encoding_hint(path)) as file:
        top = _top(checked_lines(file, path))
    return is_conllu(top) or has_tagged_words(top) or is_fasttext(top) or _has_escapes(_first_record(top))


def read_file(
    path: Path, encoding: str, column: str | None, layout: Layout | None, reading: Reading | None = None
) -> Iterator[Passage]:
    reading, hint = reading or Reading(path.name), encoding_hint(path)
    if _is_table(path):
        yield from read_records(read_table(path, [text_column(column)], encoding, reading, **hint), path, layout)
        return
    with open_text(path, encoding, **hint) as file:
        top = _top(rest := checked_lines(file, path))
        form, lines = _form_of_text(top, format_suffix(path)), chain(top, rest)
        if form == JSON_LINES:
            yield from _read_json(path, encoding, column, layout, reading, _first_record(top))
        elif form == TABLE:
            yield from read_records(read_table(path, [text_column(column)], encoding, reading, **hint), path, layout)
        elif form == WIKI_DOCS:
            yield from _read_wikiextractor(lines, path, layout or "paragraphs")
        elif form == CONLLU:
            yield from _read_plain_text(conllu_lines(lines, path), layout or "sentences")
        elif layout is None and has_tagged_words(top):
            raise UserError(
                f"{path} has a word and its tag on each line, and each line would become a sentence. Save its "
                "sentences as plain text or CoNLL-U, or read its tags: with --tagger given in `prepare`, and with "
                "--tag_column in `vocabulary`. If it is prose after all, name its --layout."
            )
        else:
            yield from _read_plain_text(lines, layout)


def _has_escapes(record: dict[str, Any]) -> bool:
    """Whether a record is wikiextractor's. Its older versions write no revid.

    The Hub's Wikipedia has the same keys but no escapes, and its addresses have the form /wiki/Title.
    """
    has_keys = {"id", "url", "title", "text"} <= record.keys()
    return has_keys and ("revid" in record or "/wiki/" not in str(record["url"]))


def _unescaped(text: str) -> str:
    """wikiextractor writes `&` as `&amp;`, and so on."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _read_json(
    path: Path, encoding: str, column: str | None, layout: Layout | None, reading: Reading, first: dict[str, Any]
) -> Iterator[Passage]:
    """The `first` record shows whether wikiextractor wrote the file."""
    rows = read_json(path, [text_column(column)], encoding, reading, **encoding_hint(path))
    if _has_escapes(first):
        rows = ((number, [_unescaped(text) if isinstance(text, str) else text]) for number, (text,) in rows)
        layout = layout or ("paragraphs" if "revid" in first or not format_suffix(path) else None)
    return read_records(rows, path, layout)


def read_records(rows: Iterable[tuple[int, Any]], name: object, layout: Layout | None) -> Iterator[Passage]:
    """One document for each row."""
    for number, (text,) in rows:
        if not isinstance(text, str | None):
            raise UserError(f"{name}, record {number}: the text is a {type(text).__name__}. Check --column.")
        if text and len(text) > MAX_LINE_CHARS:
            raise UserError(f"{name}, record {number}, is longer than the limit of {MAX_LINE_CHARS:,} characters.")
        books, cut = cut_boilerplate((text or "").replace("\r\n", "\n").replace("\r", "\n"))
        yield Passage("\n\n".join(books), layout, boilerplate_chars=cut)


def _read_wikiextractor(lines: Iterable[str], path: Path, layout: Layout) -> Iterator[Passage]:
    body: list[str] = []
    opened_at = size = 0
    for number, line in enumerate(lines, start=1):
        if line.startswith("<doc") and _DOC_OPENING.fullmatch(line.rstrip()):
            if opened_at:
                break
            opened_at, body, size = number, [], 0
        elif not opened_at:
            if not line.isspace():
                raise UserError(f"{path}, line {number}, lies outside any <doc> element.")
        elif line.startswith("</doc>"):
            yield Passage(_unescaped("".join(body)), layout)
            opened_at = 0
        else:
            body.append(line)
            if (size := size + len(line)) > MAX_LINE_CHARS:
                raise UserError(
                    f"{path}, line {opened_at}: this <doc> passes the limit of {MAX_LINE_CHARS:,} characters."
                )
    if opened_at:
        raise UserError(f"{path}, line {opened_at}: this <doc> is never closed. The file may be cut short.")


def _stretches(lines: Iterable[str]) -> Iterator[str]:
    """About `PASSAGE_CHARS` at a time, cut after a blank line if one comes soon, or else after a full stop."""
    held, size = [], 0
    for line in lines:
        held.append(line)
        size += len(line)
        if size >= PASSAGE_CHARS:
            overrun = size - PASSAGE_CHARS
            if line.isspace() or (overrun > SAMPLE_CHARS and line.endswith(".\n")) or overrun > 2 * SAMPLE_CHARS:
                yield "".join(held)
                held, size = [], 0
    if held:
        yield "".join(held)


def _read_plain_text(lines: Iterable[str], layout: Layout | None) -> Iterator[Passage]:
    """A file is one document. Gutenberg's markers divide it, and so do blank lines if it has one sentence a line."""
    starts_document, has_text = True, False
    for stretch in _stretches(lines):
        books, cut = cut_boilerplate(stretch)
        if layout is None and (longest := max(books, key=len)).strip():
            layout = detect_layout(longest)
        if layout == "sentences":
            books = [document for book in books for document in split_at_blank_lines(book)]
        if cut:
            yield Passage("", layout, starts_document=False, boilerplate_chars=cut)
        for number, book in enumerate(books):
            starts_document |= number > 0
            if book and not book.isspace():
                yield Passage(book, layout, starts_document)
                starts_document, has_text = False, True
    if not has_text:
        yield Passage("", layout)


def capped(passages: Iterable[Passage], max_documents: int | None, max_words: int | None) -> Iterator[Passage]:
    """Stop after `max_documents`, or at the end of the line that reaches `max_words`."""
    documents = words = 0
    for passage in passages:
        documents += passage.starts_document
        if max_documents and documents > max_documents:
            return
        if max_words:
            lines = passage.text.split("\n")
            for count, line in enumerate(lines, start=1):
                if (words := words + len(line.split())) >= max_words:
                    yield passage if count == len(lines) else replace(passage, text="\n".join(lines[:count]))
                    return
        yield passage
