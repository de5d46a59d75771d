"""Labelled sentences, and the forms their spans take: BIO tags and brackets."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from set_lm.errors import UserError
from set_lm.text.tagged_text import NO_TAG

OUTSIDE = "O"
# A role is a span's label. It may have several words, as in `B-Firm Name`, unless a later one looks like a tag or a #.
TAG = re.compile(r"O|[BI]|[BIESLU][-_]\S+(?: (?!#|O(?!\S)|[BIESLU][-_])\S+)*", re.IGNORECASE)
BRACKET_OPENING = re.compile(r"\[\s*([^\W\d][^\[\]:]{0,60}?)\s*:")
_BRACKET_PART = re.compile(rf"{BRACKET_OPENING.pattern}|[\[\]]|[^\s\[\]]+")
_SPAN_EDGE = re.compile(rf"{BRACKET_OPENING.pattern}\s*|\s*\]")
_ONLY_ROLE = "SPAN"  # for tags that are a bare B or I


class Span(NamedTuple):
    role: str
    start: int  # in words
    end: int


@dataclass(frozen=True)
class Sentence:
    words: tuple[str, ...]
    spans: tuple[Span, ...] = ()
    predicate: tuple[int, ...] = ()  # in semantic role labelling, the indices of the words that the spans relate to
    is_raw: bool = field(default=False, compare=False)  # so far split only at spaces and brackets
    text: str = field(default="", compare=False)  # for bracketed text: the sentence without its brackets
    input_tags: tuple[str, ...] = ()  # given tags, such as parts of speech, which a model reads and does not predict

    @property
    def tags(self) -> list[str]:
        tags = [OUTSIDE] * len(self.words)
        for role, start, end in self.spans:
            tags[start:end] = [f"B-{role}"] + [f"I-{role}"] * (end - start - 1)
        return tags


def spans_of(tags: Sequence[str], where: object = "") -> tuple[Span, ...]:
    """The spans that IOB2, IOB1, BIOES or BILOU tags mark. `where` names their source in an error."""
    spans: list[Span] = []
    is_open = False
    for i, tag in enumerate(tags):
        if not isinstance(tag, str) or not TAG.fullmatch(tag := tag.strip()):
            raise UserError(f"{where}: {tag!r} is no BIO tag. Tags look like O, B-Actor and I-Actor.")
        prefix, role = tag[0].upper(), tag[2:] or _ONLY_ROLE
        if prefix in "IEL" and is_open and spans[-1].role.casefold() == role.casefold():
            spans[-1] = spans[-1]._replace(end=i + 1)
        elif prefix != OUTSIDE:
            spans.append(Span(role, i, i + 1))
        is_open = prefix in "BI"
    return tuple(spans)


def tagged_sentence(
    words: Sequence[str],
    tags: Sequence[str],
    where: object,
    predicate: tuple[int, ...] = (),
    input_tags: Iterable[str] = (),
) -> Sentence:
    if len(words) != len(tags):
        raise UserError(f"{where} has {len(words)} words and {len(tags)} tags.")
    if not all(type(place) is int and 0 <= place < len(words) for place in predicate):
        raise UserError(f"{where}: the predicate {list(predicate)} is not the number of one of its words, from 0.")
    given = tuple(tag or NO_TAG for tag in input_tags)
    return Sentence(tuple(map(str, words)), spans_of(tags, where), predicate, input_tags=given)


def parse_brackets(text: str, where: object) -> Sentence:
    """Parse `[Actor: He] [Action: sat down].` Spaces and brackets end words. Brackets without a role are text."""
    words: list[str] = []
    word_places: list[tuple[int, int]] = []
    spans: list[Span] = []
    role, start, plain_depth = None, 0, 0
    for part in _BRACKET_PART.finditer(text):
        if part[1] and role is None and not plain_depth:
            role, start = "_".join(part[1].split()), len(words)
        elif part[1]:
            raise UserError(f"{where}: {'[' + role if role else 'a ['} is not closed before {part[0]} opens.")
        elif part[0] != "]" or plain_depth:
            plain_depth += {"[": 1, "]": -1}.get(part[0], 0)
            words.append(part[0])
            word_places.append(part.span())
        elif role is None:
            raise UserError(f"{where}: a ] closes no bracket.")
        elif start == len(words):
            raise UserError(f"{where}: [{role}: ] holds no word.")
        else:
            spans += [Span(role, start, len(words))] if role != OUTSIDE else []
            role = None
    if role is not None or plain_depth:
        raise UserError(f"{where}: {'[' + role if role else 'a ['} is never closed.")
    return Sentence(tuple(words), tuple(spans), is_raw=True, text=_without_brackets(text, word_places))


def _without_brackets(text: str, words: list[tuple[int, int]]) -> str:
    """Join the (start, end) words with spaces, but add none between a word and its punctuation, as in `Rome],`."""
    parts = [text[slice(*word)] for word in words[:1]]
    for (_, previous_end), (start, end) in pairwise(words):
        has_space = bool(_SPAN_EDGE.sub("", text[previous_end:start]))
        parts += [" " * (has_space or (text[previous_end - 1].isalnum() and text[start].isalnum())), text[start:end]]
    return "".join(parts)


def bracketed(text: str, spans: Sequence[tuple[str, int, int]]) -> str:
    """`text` with brackets around (role, start, end) spans of characters."""
    parts, done = [], 0
    for role, start, end in spans:
        parts += [text[done:start], f"[{role}: {text[start:end]}]"]
        done = end
    return "".join([*parts, text[done:]])


def bracketed_words(words: Sequence[str], spans: Sequence[Span]) -> str:
    starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    return bracketed(" ".join(words), [(role, starts[start], starts[end] - 1) for role, start, end in spans])
