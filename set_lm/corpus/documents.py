"""Readers: each turns a file or a stream of records into passages of documents."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from set_lm.support.errors import UserError
from set_lm.support.tables import TABLE_SUFFIXES, Column, read_json_lines, read_table
from set_lm.support.textfile import MAX_LINE_CHARS, checked_lines, format_suffix, open_text

from .config import Layout
from .layout import SAMPLE_CHARS, cut_boilerplate, detect_layout, split_at_blank_lines

PASSAGE_CHARS = 2_000_000
_TEXT_COLUMNS = ("text", "content", "body", "document", "article", "sentence")
_DOC_OPENING = re.compile(r"<doc(?: [^\n]*)?>")
_JSON_OPENING = re.compile(r'\{\s*"')


@dataclass(frozen=True, slots=True)
class Passage:
    """A document, or a stretch of a long one."""

    text: str
    layout: Layout | None  # None: judge by this text
    starts_document: bool = True
    boilerplate_chars: int = 0  # cut from around it


def text_column(name: str | None) -> Column:
    return Column.named("--column", name, _TEXT_COLUMNS)


def read_file(path: Path, encoding: str, column: str | None, layout: Layout | None) -> Iterator[Passage]:
    suffix = format_suffix(path)
    hint = {"advice": f"Name this file's encoding, as in --encoding {shlex.quote(f'{path.name}=latin-1')}"}
    if suffix in TABLE_SUFFIXES:
        yield from read_records(read_table(path, [text_column(column)], encoding, **hint), path, layout)
        return
    with open_text(path, encoding, **hint) as file:
        lines, top = checked_lines(file, path), []
        for line in lines:
            top.append(line)
            if not line.isspace():
                break
        opening = top[-1].strip() if top else ""
        if _DOC_OPENING.fullmatch(opening):
            yield from _read_wikiextractor(chain(top, lines), path)
        elif suffix != ".txt" and _JSON_OPENING.match(opening):  # wikiextractor --json writes no suffix
            yield from read_records(read_json_lines(path, [text_column(column)], encoding, **hint), path, layout)
        else:
            yield from _read_plain_text(chain(top, lines), layout)


def read_records(rows: Iterable[tuple[int, Any]], name: object, layout: Layout | None) -> Iterator[Passage]:
    """One document for each row."""
    for number, (text,) in rows:
        if not isinstance(text, str | None):
            raise UserError(f"{name}, record {number}: the text is a {type(text).__name__}. Check --column.")
        if text and len(text) > MAX_LINE_CHARS:
            raise UserError(f"{name}, record {number}, is longer than the limit of {MAX_LINE_CHARS:,} characters.")
        books, cut = cut_boilerplate((text or "").replace("\r\n", "\n").replace("\r", "\n"))
        yield Passage("\n\n".join(books), layout, boilerplate_chars=cut)


def _read_wikiextractor(lines: Iterable[str], path: Path) -> Iterator[Passage]:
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
            text = "".join(body).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
            yield Passage(text, "paragraphs")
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
    """A file is one document, unless Gutenberg's markers, or blank lines between lone sentences, part it."""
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
    documents = words = 0
    for passage in passages:
        documents += passage.starts_document
        if max_documents and documents > max_documents:
            return
        if max_words:
            lines = passage.text.split("\n")
            for count, line in enumerate(lines, start=1):
                if (words := words + len(line.split())) >= max_words:
                    yield replace(passage, text="\n".join(lines[:count]))
                    return
        yield passage
