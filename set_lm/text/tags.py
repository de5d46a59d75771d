"""Tag sets: the names of tags, and the ids that a model knows them by."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from .tagged_text import NO_TAG

# Every tag set has these two ids: one replaces the tag of a masked word, and one is for tokens without a tag. They are
# shown as FENMASK and FENNONE, since the SET paper writes each tag with the prefix FEN.
MASK_TAG_ID, NONE_TAG_ID = 96, 97
# Shards and masking keep a tag in the low bits of a byte. The high bit marks the first piece of a word. A large tag set
# takes a second byte, for the higher bits of its ids; see `packed`.
TAG_BITS, WORD_START = 0x7F, 0x80
ID_LIMIT = 4096
_COVERED_SHARE = 0.8

_PUNCTUATION_NAMES = {
    ".": "PERIOD",
    ",": "COMMA",
    ":": "COLON",
    "(": "LRB",
    ")": "RRB",
    "``": "LQUOTE",
    "''": "RQUOTE",
    "#": "HASH",
    "$": "DOLLAR",
}


@dataclass(frozen=True)
class TagSet:
    """The id of each tag. A tokenizer saves `ids`, and SET keeps each tag's vector in that row of the vocabulary."""

    ids: dict[str, int]

    def __post_init__(self) -> None:
        for tag, row in self.ids.items():
            if not 0 <= row < ID_LIMIT or row in (MASK_TAG_ID, NONE_TAG_ID):
                reserved = f"{MASK_TAG_ID} and {NONE_TAG_ID} are reserved"
                raise ValueError(f"The tag {tag} has id {row}; ids run from 0 to {ID_LIMIT - 1}, and {reserved}.")

    def id_of(self, tag: str) -> int:
        """A tag outside the set counts as no tag."""
        return self.ids.get(tag, NONE_TAG_ID)

    def ids_of(self, tags: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self.id_of, tags), self.dtype, len(tags))

    @cached_property
    def size(self) -> int:
        """The number of rows that a table of these tags needs."""
        return max(self.tokens) + 1

    @property
    def dtype(self) -> type:
        return np.uint8 if self.size <= WORD_START else np.uint16

    @cached_property
    def is_verb(self) -> np.ndarray:
        """For each id, whether it is a verb's. Nearly all tag sets begin those with a V, or call them AUX."""
        verbs = [row for tag, row in self.ids.items() if tag.upper().startswith(("V", "AUX"))]
        return np.isin(range(self.size), verbs)

    def unknown(self, counts: Counter[str]) -> Counter[str]:
        """The counts of those tags that are not in this set."""
        return Counter({tag: n for tag, n in counts.items() if tag not in self.ids and tag != NO_TAG})

    def covers(self, counts: Counter[str]) -> bool:
        """Whether the counted tags are of this set. A few may be new, but two sets share only the odd name."""
        total = counts.total() - counts[NO_TAG]
        return total > 0 and total - self.unknown(counts).total() >= _COVERED_SHARE * total

    def extended(self, tags: Iterable[str]) -> "TagSet":
        """This set, with the lowest free ids for the `tags` that it lacks. Id 0 is left to BERT's padding."""
        free = (row for row in count(1) if row not in self.tokens)
        new = sorted(set(tags) - self.ids.keys() - {NO_TAG})
        return TagSet(self.ids | dict(zip(new, free, strict=False)))

    @cached_property
    def tokens(self) -> dict[int, str]:
        """The name of each id as the SET paper writes it, such as FENNN, in the order of the ids."""
        names = {row: _PUNCTUATION_NAMES.get(tag, tag.replace("$", "S")) for tag, row in self.ids.items()}
        return {row: f"FEN{name}" for row, name in sorted((names | {MASK_TAG_ID: "MASK", NONE_TAG_ID: "NONE"}).items())}


def packed(ids: np.ndarray) -> np.ndarray:
    """Tag ids as shards hold them, with the bit of `WORD_START` left free."""
    return ids if ids.dtype == np.uint8 else ids & TAG_BITS | ids >> 7 << 8


def unpacked(tags: np.ndarray) -> np.ndarray:
    """The ids of a shard's tags."""
    return tags & TAG_BITS | tags >> 8 << 7


# The SET paper's table, column by column. NLTK never gives WRB$, but it keeps its row.
_PAPER_TAGS = (
    *("CC", "CD", "DT", "EX", "FW", "IN", "JJ", "JJR", "JJS", "NN", "NNS", "NNP", "NNPS", "PDT", "POS", "PRP"),
    *("PRP$", "LS", "RB", "RBR", "RBS", "SYM", "TO", "UH", "VB", "VBD", "VBG", "VBN", "VBP", "VBZ", "WDT", "WP"),
    *("WP$", "WRB", "WRB$", "MD"),
)
# The Penn Treebank's tags, in rows that BERT leaves unused. A tokenizer that saved no tag set has this one.
PENN_TAGS = TagSet({tag: row for row, tag in enumerate((*_PAPER_TAGS, "RP", *_PUNCTUATION_NAMES), start=50)})

# The parts of speech of Universal Dependencies.
UNIVERSAL_TAGS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ"),
    *("SYM", "VERB", "X"),
)

# The labels of spaCy's English parsers. Their ids are rows of a table of their own, not of the vocabulary.
_DEPENDENCIES = (
    *("ROOT", "acl", "acomp", "advcl", "advmod", "agent", "amod", "appos", "attr", "aux", "auxpass", "case", "cc"),
    *("ccomp", "compound", "conj", "csubj", "csubjpass", "dative", "dep", "det", "dobj", "expl", "intj", "mark"),
    *("meta", "neg", "nmod", "npadvmod", "nsubj", "nsubjpass", "nummod", "oprd", "parataxis", "pcomp", "pobj"),
    *("poss", "preconj", "predet", "prep", "prt", "punct", "quantmod", "relcl", "xcomp"),
)
DEPENDENCY_LABELS = TagSet({label: row for row, label in enumerate(_DEPENDENCIES, start=1)})
