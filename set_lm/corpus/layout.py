"""From a document's lines to its paragraphs: wrapped lines are joined, Project Gutenberg's boilerplate is cut."""

import re
from itertools import pairwise

from .config import Layout

SAMPLE_CHARS = 200_000  # a layout is judged by this much of a text
_MAX_WRAP_WIDTH = 130
_CLOSERS = "\"'”’)]»_* "
_INNER_STOP = re.compile(r"[a-z]{3}[.?!][\"”’']? +[\"“‘']?[A-Z][a-z]")
_BLANK_LINES = re.compile(r"\n\s*\n")

_MAX_BOILERPLATE_CHARS = 64_000  # a licence and the next header take about 20,000
_GUTENBERG_MARKER = re.compile(
    r"^[ \t]*(?:(?P<start>\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG(?:[^*]{0,300}\*\*\*|.*)"
    r"|\*END\*THE SMALL PRINT.*)"
    r"|(?:\*\*\* ?)?END OF (?:TH(?:E|IS) )?PROJECT GUTENBERG)",
    re.MULTILINE | re.IGNORECASE,
)


def _ends_sentence(line: str) -> bool:
    return line.rstrip(_CLOSERS).endswith((".", "?", "!"))


def detect_layout(text: str) -> Layout:
    """Whether the lines of a text are hard-wrapped prose, a sentence each, or a paragraph each."""
    lines = [line.strip() for line in text[:SAMPLE_CHARS].split("\n")]
    followed = [(line, following) for line, following in pairwise(lines) if line and following]
    if not followed:
        return "paragraphs"
    # Wrapped lines run to about one width and stop in mid-sentence, mostly before a word in lower case.
    width = sorted(len(line) for line, _ in followed)[len(followed) * 9 // 10]
    full = [(line, following) for line, following in followed if len(line) >= 0.7 * width]
    broken = [following for line, following in full if not _ends_sentence(line)]
    is_even = 25 <= width <= _MAX_WRAP_WIDTH and len(full) >= 0.5 * len(followed)
    runs_on = len(broken) > 0.5 * len(full) and sum(line[0].islower() for line in broken) >= 0.4 * len(broken)
    # Lines without punctuation would join into one endless sentence.
    has_stops = sum(any(stop in line for stop in ".?!") or not line for line in lines) >= 0.1 * len(lines)
    if is_even and runs_on and has_stops:
        return "wrapped"
    filled = [line for line in lines if line]
    has_long_groups = len(followed) >= 0.45 * len(filled)
    is_one_a_line = sum(bool(_INNER_STOP.search(line)) for line in filled) <= 0.03 * len(filled)
    return "sentences" if has_long_groups and is_one_a_line else "paragraphs"


def split_at_blank_lines(text: str) -> list[str]:
    return _BLANK_LINES.split(text)


def paragraphs(text: str, layout: Layout) -> list[str]:
    """Split a text into paragraphs. No sentence runs from one into the next."""
    if layout != "wrapped":
        return list(filter(None, map(str.strip, text.split("\n"))))
    found = []
    for group in split_at_blank_lines(text):
        lines = list(filter(None, map(str.strip, group.split("\n"))))
        if len(lines) > 1 and _is_heading(lines[0], lines[1]):
            found.append(lines.pop(0))
        if lines:
            found.append(" ".join(lines))
    return found


def _is_heading(line: str, following: str) -> bool:
    """A heading is too short to have been wrapped, ends without punctuation, and is followed by a capital letter."""
    return len(line) < 0.6 * len(following) and line[-1].isalnum() and following.lstrip("\"'“‘_")[:1].isupper()


def cut_boilerplate(text: str) -> tuple[list[str], int]:
    """The text before, between and after Project Gutenberg's headers and licences, and how many characters were cut."""
    if "Gutenberg" not in text and "GUTENBERG" not in text:
        return [text], 0
    kept: list[str] = []
    book_start, book_end = 0, None
    for marker in _GUTENBERG_MARKER.finditer(text):
        if marker["start"] is None:
            book_end = marker.start() if book_end is None else book_end
            continue
        cut = book_start if book_end is None else book_end
        kept.append(text[book_start : cut if marker.start() - cut <= _MAX_BOILERPLATE_CHARS else marker.start()])
        book_start, book_end = marker.end(), None
    if book_end is None or len(text) - book_end > _MAX_BOILERPLATE_CHARS:
        book_end = len(text)
    kept.append(text[book_start:book_end])
    return kept, len(text) - sum(map(len, kept))
