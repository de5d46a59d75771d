"""Tag sets: the names of tags, and the ids that a model knows them by."""

from dataclasses import dataclass
from functools import cached_property

# Every tag set has these two ids: one replaces the tag of a masked word, and one is for tokens without a tag. They are
# shown as FENMASK and FENNONE, since the SET paper writes each tag with the prefix FEN.
MASK_TAG_ID, NONE_TAG_ID = 96, 97
# Shards and masking keep a tag in the low bits of a byte. The high bit marks the first piece of a word.
TAG_BITS, WORD_START = 0x7F, 0x80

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
            if not 0 <= row <= TAG_BITS or row in (MASK_TAG_ID, NONE_TAG_ID):
                reserved = f"{MASK_TAG_ID} and {NONE_TAG_ID} are reserved"
                raise ValueError(f"The tag {tag} has id {row}; ids run from 0 to {TAG_BITS}, and {reserved}.")

    def id_of(self, tag: str) -> int:
        """A tag outside the set counts as no tag."""
        return self.ids.get(tag, NONE_TAG_ID)

    @cached_property
    def tokens(self) -> dict[int, str]:
        """The name of each id as the SET paper writes it, such as FENNN, in the order of the ids."""
        names = {row: _PUNCTUATION_NAMES.get(tag, tag.replace("$", "S")) for tag, row in self.ids.items()}
        return {row: f"FEN{name}" for row, name in sorted((names | {MASK_TAG_ID: "MASK", NONE_TAG_ID: "NONE"}).items())}


# The SET paper's table, column by column. NLTK never gives WRB$, but it keeps its row.
_PAPER_TAGS = (
    *("CC", "CD", "DT", "EX", "FW", "IN", "JJ", "JJR", "JJS", "NN", "NNS", "NNP", "NNPS", "PDT", "POS", "PRP"),
    *("PRP$", "LS", "RB", "RBR", "RBS", "SYM", "TO", "UH", "VB", "VBD", "VBG", "VBN", "VBP", "VBZ", "WDT", "WP"),
    *("WP$", "WRB", "WRB$", "MD"),
)
# The Penn Treebank's tags, in rows that BERT leaves unused. A tokenizer that saved no tag set has this one.
PENN_TAGS = TagSet({tag: row for row, tag in enumerate((*_PAPER_TAGS, "RP", *_PUNCTUATION_NAMES), start=50)})

# The labels of spaCy's English parsers. Their ids are rows of a table of their own, not of the vocabulary.
_DEPENDENCIES = (
    *("ROOT", "acl", "acomp", "advcl", "advmod", "agent", "amod", "appos", "attr", "aux", "auxpass", "case", "cc"),
    *("ccomp", "compound", "conj", "csubj", "csubjpass", "dative", "dep", "det", "dobj", "expl", "intj", "mark"),
    *("meta", "neg", "nmod", "npadvmod", "nsubj", "nsubjpass", "nummod", "oprd", "parataxis", "pcomp", "pobj"),
    *("poss", "preconj", "predet", "prep", "prt", "punct", "quantmod", "relcl", "xcomp"),
)
DEPENDENCY_LABELS = TagSet({label: row for row, label in enumerate(_DEPENDENCIES, start=1)})
