"""Spans that are given as character offsets, as doccano, Label Studio, Prodigy and spaCy export them."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from set_lm.errors import UserError

from ..columns import is_blank
from ..labels import label_text
from ..reading import Reading, listed
from .spans import OUTSIDE, TAG, Sentence, Span

_WRITTEN_OFFSETS = re.compile(r"""\s*(?:\[\s*(?:\{|[\[(]\s*\d)|\{\s*["']entities)""")
_OUTSIDE_BASIC_PLANE = re.compile("[\U00010000-\U0010ffff]")
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese put no spaces between words, and Korean attaches particles.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]")
_WORD = re.compile(r"\S+")
_KEYS = (
    ("start", "start_offset", "start_char", "begin"),
    ("end", "end_offset", "end_char"),
    ("label", "labels", "entity", "entity_group", "type", "tag"),
    ("text",),
)


class CharSpan(NamedTuple):
    start: int
    end: int
    role: str
    quote: str | None  # the span's own text, if the export has it


class Annotated(NamedTuple):
    row: int
    text: str
    spans: list[CharSpan]
    token_edges: frozenset[int]  # where the annotation tool's own tokens start and end


def holds_offsets(cell: Any) -> bool:
    """Whether a cell holds a list of spans, or that list written out, as in a CSV file."""
    if isinstance(cell, str):
        return bool(_WRITTEN_OFFSETS.match(cell))
    if isinstance(cell, dict):
        return any(map(holds_offsets, cell.values()))
    return isinstance(cell, list) and any(isinstance(item, list | dict) for item in cell)


def read_offsets(rows: Iterable[tuple[int, Sequence[Any]]], name: object, reading: Reading) -> list[Sentence]:
    """Each row holds a text, its spans, and perhaps its tokens."""

    def where(number: int) -> str:
        return f"{name}, {reading.unit} {number}"

    texts = []
    for number, (text, cell, tokens, *_) in rows:
        if isinstance(text, list | dict):
            raise UserError(f"{where(number)}: offsets count characters, so --text_column must name a column of texts.")
        if is_blank(text):
            reading.count("skipped {} rows without a text", number)
            continue
        if not (spans := _char_spans(cell, where(number))):
            reading.count("read {} texts without a span as examples; remove any that are not annotated yet", number)
        tokens = [token for token in tokens if isinstance(token, dict)] if isinstance(tokens, list) else []
        edges = frozenset(edge for token in tokens for key in ("start", "end") if type(edge := token.get(key)) is int)
        texts.append(Annotated(number, str(text), spans, edges))
    texts = list(map(_trimmed, _in_code_points(texts, reading)))
    if faults := {one.row: fault for one in texts if (fault := _fault(one))}:
        first, *others = faults
        more = f" {len(others):,} more have such faults: {listed(others)}." if others else ""
        raise UserError(f"{where(first)}: {faults[first]}{more}")
    return list(map(_sentence, texts))


def _char_spans(cell: Any, where: str) -> list[CharSpan]:
    if is_blank(cell):
        return []
    if isinstance(cell, str):
        cell = _parsed(cell, where)
    groups = cell.values() if isinstance(cell, dict) else [cell]  # spaCy keeps spans in named groups
    if not all(isinstance(group, list) for group in groups):
        raise UserError(f"{where} has {str(cell)[:60]!r} where a list of spans belongs.")
    return [span for group in groups for item in group for span in _spans_in(item, where)]


def _parsed(cell: str, where: str) -> Any:
    """A list in a cell of text is JSON if a tool wrote it, and Python's own notation if pandas did."""
    parsers: list[Callable[[str], Any]] = [json.loads, ast.literal_eval]
    for parse in parsers:
        try:
            return parse(cell.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise UserError(f"{where} has {cell[:60]!r} where a list of spans belongs.")


def _spans_in(item: Any, where: str) -> list[CharSpan]:
    """One span for each label of an item such as `[0, 4, "PER"]` or `{"start": 0, "end": 4, "labels": ["PER"]}`."""
    start = end = labels = quote = None
    if isinstance(item, dict):
        if item.get("answer") in ("reject", "ignore"):  # Prodigy's verdict on this span
            return []
        lowered = {str(key).lower(): value for key, value in item.items()}
        start, end, labels, quote = (next((lowered[key] for key in keys if key in lowered), None) for keys in _KEYS)
    elif isinstance(item, list | tuple) and len(item) >= 3:
        start, end, labels = item[:3]
    offsets = [label_text(start), label_text(end)]
    roles = list(map(label_text, labels if isinstance(labels, list) else [labels]))
    if not (all(offset.isdecimal() and len(offset) < 10 for offset in offsets) and roles and all(roles)):
        raise UserError(f'{where}: {str(item)[:80]} is no span. A span has a start, an end and a label: [0, 4, "PER"].')
    first, last = map(int, offsets)
    return [CharSpan(first, last, role, quote if isinstance(quote, str) else None) for role in roles if role != OUTSIDE]


def _in_code_points(texts: list[Annotated], reading: Reading) -> list[Annotated]:
    """Tools that run in a browser may count UTF-16 units, of which an emoji has two. The whole file decides."""
    converted = list(map(_from_utf16, texts))
    differing = [pair for pair in zip(texts, converted, strict=True) if pair[0] != pair[1]]
    if not differing:
        return texts
    as_written, as_utf16 = (
        (
            sum(bool(_fault(_trimmed(one))) for one in side),
            sum(_trimmed(one).spans != sorted(one.spans) for one in side),
        )
        for side in zip(*differing, strict=True)
    )
    if as_utf16 < as_written:
        reading.remarks.append("its offsets count an emoji as two characters, as JavaScript does, and were read so")
        return converted
    if as_utf16 == as_written:
        reading.remarks.append(
            f"its offsets do not show whether an emoji counts as one character or two, and one was assumed "
            f"({listed([one.row for one, _ in differing])})"
        )
    return texts


def _from_utf16(one: Annotated) -> Annotated:
    if not _OUTSIDE_BASIC_PLANE.search(one.text):
        return one
    units = accumulate((1 + (char > "\uffff") for char in one.text), initial=0)
    places = {unit: place for place, unit in enumerate(units)}
    # An offset that is not the edge of a character gets a place outside the text, which counts as a fault.
    spans = [span._replace(start=places.get(span.start, -1), end=places.get(span.end, -1)) for span in one.spans]
    return one._replace(spans=spans)


def _trimmed(one: Annotated) -> Annotated:
    """Sort the spans, drop repeated ones, and take off the spaces that a mouse selects along with a word."""
    spans = {}
    for span in one.spans:
        marked = one.text[span.start : span.end]
        if marked.strip() and span.end <= len(one.text):
            start = span.start + len(marked) - len(marked.lstrip())
            span = span._replace(start=start, end=start + len(marked.strip()))
        spans[span.start, span.end, span.role] = span
    return one._replace(spans=[spans[key] for key in sorted(spans)])


def _is_in_word(char: str) -> bool:
    return unicodedata.category(char)[0] in "LNM" and not _UNSPACED.match(char) and char != "\ufe0f"


def _fault(one: Annotated) -> str | None:
    """Why the spans of this text cannot become tags of words, if they cannot."""
    text = one.text

    def named(span: CharSpan) -> str:
        return f"{span.role} {span.start}-{span.end} ({text[span.start : span.end][:40]!r})"

    for span in one.spans:
        if not 0 <= span.start < span.end <= len(text) or text[span.start : span.end].isspace():
            return f"the span {named(span)} is empty, or lies outside the text's {len(text):,} characters."
        if span.quote and _squeezed(span.quote) != _squeezed(text[span.start : span.end]):
            return (
                f"the span {named(span)} should hold {span.quote[:40]!r}. Was the text changed after it was labelled?"
            )
        for edge in (span.start, span.end):
            if (
                0 < edge < len(text)
                and edge not in one.token_edges
                and all(map(_is_in_word, text[edge - 1 : edge + 1]))
            ):
                word = next(word[0] for word in _WORD.finditer(text) if word.end() > edge)
                return (
                    f"the span {named(span)} cuts the word {word[:40]!r}. Correct its offsets: they count characters "
                    "from 0, and the end is the first character after the span."
                )
    for before, span in pairwise(one.spans):
        if span.start < before.end:
            return f"the spans {named(before)} and {named(span)} overlap, but a word can have only one label. Keep one."
    return None


def _squeezed(text: str) -> str:
    """The text without spaces. Label Studio writes a line break in a span as a backslash and an n."""
    return "".join(text.replace("\\n", " ").split())


def _sentence(one: Annotated) -> Sentence:
    """Split the text at spaces and at the edges of its spans, as bracketed text is split."""
    words: list[str] = []
    spans, done = [], 0
    for start, end, role, _ in one.spans:
        words += one.text[done:start].split()
        first = len(words)
        words += one.text[start:end].split()
        spans.append(Span(role if TAG.fullmatch(f"B-{role}") else role.replace(" ", "_"), first, len(words)))
        done = end
    return Sentence((*words, *one.text[done:].split()), tuple(spans), is_raw=True, text=" ".join(one.text.split()))
