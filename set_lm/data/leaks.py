"""Finding copies of an example. An automatic split keeps them together, and those in two splits count as an overlap.

Two examples are copies when they have the same letters, numbers and symbols in the same order, either as written or
as the model reads them (truncated, and with [UNK] for unknown words). So case, accents, spacing, punctuation,
invisible characters and HTML escapes do not count, and neither does the order of the two texts of a pair.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np

from set_lm.checkpoints.tokenizers import load_tokenizer
from set_lm.progress import counted

from .bulk_encoding import encoded_chunks
from .splits import TRAIN

Example = tuple[str, ...]  # one text, or a pair

_NUMBER = re.compile(r"\d+")
_SPECIAL_TOKENS = 4  # at most, in one input: a pair of RoBERTa's has that many
_LONGEST_WORD = 100  # WordPiece reads a longer word as [UNK]
_NO_LIMIT = 1 << 30


class _Essentials(dict[int, str]):
    """A table for `str.translate` that keeps letters, digits and symbols, without case and accents."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        self[code] = "".join(filter(_is_essential, parts))
        return self[code]


def _is_essential(char: str) -> bool:
    category = unicodedata.category(char)
    is_symbol = category in ("Sm", "Sc", "So") and char != "\ufffd"  # U+FFFD replaces a damaged character
    return category[0] in "LN" or category == "Mc" or is_symbol


_ESSENTIALS = _Essentials()
_ASCII_INESSENTIALS = bytes(code for code in range(128) if not _ESSENTIALS[code])


def _essence(text: str) -> str:
    """A normal form of `text`, which its copies share."""
    if "&" in text:
        text = html.unescape(html.unescape(text))  # scraped text is often escaped twice
    if text.isascii():  # the same result, several times as fast
        essence = text.encode().translate(None, _ASCII_INESSENTIALS).decode().lower()
    else:
        essence = text.translate(_ESSENTIALS)
    if essence.isalpha():
        return essence
    # Spaces and punctuation matter in two cases: they tell 1 23 from 12.3, and a text such as ":-)" has nothing else.
    numbers = _NUMBER.findall(unicodedata.normalize("NFKC", text))
    return " ".join([essence, *numbers]) if essence else "".join(text.split())


def _key(example: Sequence[str]) -> str:
    return _essence(example[0]) if len(example) == 1 else "\n".join(sorted(map(_essence, example)))


@dataclass(frozen=True)
class ModelView:
    """What a model sees of an example, after tokenizing and truncation."""

    model: str
    max_length: int = _NO_LIMIT

    def may_hide_some_of(self, example: Example) -> bool:
        """A quick test. Only the very long words of ASCII text are unknown, and it has few tokens for its length.

        That is at most one for each character, and one for the space that some tokenizers put before a text.
        """
        text = "".join(example)
        if not text.isascii() or len(text) + len(example) + _SPECIAL_TOKENS > self.max_length:
            return True
        return len(text) > _LONGEST_WORD and max(map(len, text.split(" "))) > _LONGEST_WORD

    def read(self, examples: list[Example]) -> Iterator[list[str]]:
        """Each example's texts, put together again from the tokens that the model gets."""
        tokenizer = load_tokenizer(self.model, with_tags=False)
        tokens = np.array(tokenizer.convert_ids_to_tokens(range(len(tokenizer))), object)
        for special, text in ((tokenizer.cls_token_id, ""), (tokenizer.sep_token_id, "\0")):
            if special is not None:
                tokens[special] = text
        for encoded, _ in encoded_chunks(tokenizer, examples, self.max_length):
            for example in np.split(tokens[encoded.ids], np.cumsum(encoded.lengths)[:-1]):
                text = " ".join(example).replace(" ##", "").replace("▁", " ")
                yield text.removesuffix("\0").split("\0")


def copy_groups(splits: Mapping[str, Sequence[Example]], view: ModelView | None = None) -> dict[str, np.ndarray]:
    """A group number for each example, which it shares with its copies. Groups are numbered as they first appear."""
    examples = list(chain.from_iterable(splits.values()))
    numbers: dict[str, int] = {}
    keys = counted(map(_key, examples), "Finding copies", len(examples))
    groups = [numbers.setdefault(key, len(numbers)) for key in keys]
    links = []  # pairs of groups to merge, because the model sees the same in both
    if view and (places := [place for place, example in enumerate(examples) if view.may_hide_some_of(example)]):
        as_read = counted(view.read([examples[place] for place in places]), "Finding copies by tokens", len(places))
        for place, example in zip(places, as_read, strict=True):
            if (other := numbers.setdefault(_key(example), groups[place])) != groups[place]:
                links.append((groups[place], other))
    ends = np.cumsum([len(split) for split in splits.values()])
    return dict(zip(splits, np.split(_lowest_linked(links, len(numbers))[groups], ends[:-1]), strict=True))


def _lowest_linked(links: list[tuple[int, int]], count: int) -> np.ndarray:
    """For each number below `count`, the lowest that a chain of links joins it to (union-find)."""
    lower = np.arange(count)

    def lowest(number: int) -> int:
        while lower[number] != number:
            lower[number] = lower[lower[number]]  # shortens the chain for the next search
            number = lower[number]
        return number

    for link in links:
        low, high = sorted(map(lowest, link))
        lower[high] = low
    for number in chain.from_iterable(links):
        lower[number] = lowest(number)
    return lower


def overlaps_between(groups: Mapping[str, np.ndarray]) -> list[str]:
    """A sentence for each pair of splits that share examples. `groups` must list the training set first."""
    sentences = []
    for earlier, later in combinations(groups, 2):
        name, count = "training" if earlier == TRAIN else earlier, np.isin(groups[later], groups[earlier]).sum()
        shared = f"{count:,} of {len(groups[later]):,} {later} texts are also in the {name} set"
        if np.array_equal(np.sort(groups[earlier]), np.sort(groups[later])):
            sentences.append(f"{shared}: the same data was given as both, so that score says nothing about new texts.")
        elif count:
            sentences.append(f"{shared}, which flatters that score.")
    return sentences
