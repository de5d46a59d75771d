"""A text that carries its own words and tags, for a model whose tags come with the data."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from typing import Self

import numpy as np

NO_TAG = "_"  # as in CoNLL-U


class TaggedText(str):
    """A string that goes wherever a plain text does. The methods of `str` return plain strings, without the tags."""

    word_spans: np.ndarray  # (words, 2): the start and end of each word, in characters
    tags: Sequence[str]

    @classmethod
    def of(cls, words: Sequence[str], tags: Sequence[str], spaces: Sequence[bool] | None = None) -> Self:
        """Join words into a text. `spaces` says of each word whether a space follows it; if unset, one always does."""
        if len(words) != len(tags):
            raise ValueError(f"There are {len(words)} words and {len(tags)} tags.")
        written = [word + " " * space for word, space in zip(words, spaces or [True] * len(words), strict=True)]
        written[-1:] = words[-1:]
        starts = accumulate(map(len, written), initial=0)
        spans = [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]
        return cls.with_spans("".join(written), np.array(spans, np.int32).reshape(-1, 2), tags)

    @classmethod
    def with_spans(cls, text: str, word_spans: np.ndarray, tags: Iterable[str]) -> Self:
        tagged = cls(text)
        tagged.word_spans, tagged.tags = word_spans, tuple(tags)
        return tagged

    @classmethod
    def joined(cls, text: str, parts: Sequence["TaggedText"], starts: Iterable[int]) -> Self:
        """`text` with the words of the `parts` that it was joined from, which begin at `starts`."""
        spans = np.concatenate([part.word_spans + start for part, start in zip(parts, starts, strict=True)])
        return cls.with_spans(text, spans, chain.from_iterable(part.tags for part in parts))

    @property
    def words(self) -> list["TaggedText"]:
        """Each word with its tag, to tokenize with `is_split_into_words`."""
        spans = self.word_spans.tolist()
        return [self.of([self[start:end]], [tag]) for (start, end), tag in zip(spans, self.tags, strict=True)]


def respelled(text: str, change: Callable[[str], str]) -> str:
    """`change(text)`. A tagged text is changed word by word, so that it keeps its tags."""
    changed = change(text)
    if not isinstance(text, TaggedText):
        return changed
    if changed == text:
        return text
    spans = text.word_spans.tolist()
    spaces = [text[end : end + 1].isspace() for _, end in spans]
    return TaggedText.of([change(text[start:end]) for start, end in spans], text.tags, spaces)


def untagged(text: str) -> TaggedText:
    """A sample text that every tokenizer accepts, even one that needs given tags."""
    words = text.split()
    return TaggedText.of(words, [NO_TAG] * len(words))
