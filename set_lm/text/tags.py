"""The tag set, and the vocabulary rows that stand for it."""

# The SET paper's table, column by column. NLTK never emits WRB$, but it keeps its row.
_PAPER_TAGS = (
    *("CC", "CD", "DT", "EX", "FW", "IN", "JJ", "JJR", "JJS", "NN", "NNS", "NNP", "NNPS", "PDT", "POS", "PRP"),
    *("PRP$", "LS", "RB", "RBR", "RBS", "SYM", "TO", "UH", "VB", "VBD", "VBG", "VBN", "VBP", "VBZ", "WDT", "WP"),
    *("WP$", "WRB", "WRB$", "MD"),
)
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
FIRST_TAG_ID = 50

TAG_IDS = {tag: FIRST_TAG_ID + i for i, tag in enumerate((*_PAPER_TAGS, "RP", *_PUNCTUATION_NAMES, "MASK", "NONE"))}
TAG_TOKENS = {row: "FEN" + _PUNCTUATION_NAMES.get(tag, tag.replace("$", "S")) for tag, row in TAG_IDS.items()}
MASK_TAG_ID = TAG_IDS["MASK"]
NONE_TAG_ID = TAG_IDS["NONE"]

# The labels of spaCy's English parsers. They index a table of their own, and share the ids of FENMASK and FENNONE.
_DEPENDENCIES = (
    *("ROOT", "acl", "acomp", "advcl", "advmod", "agent", "amod", "appos", "attr", "aux", "auxpass", "case", "cc"),
    *("ccomp", "compound", "conj", "csubj", "csubjpass", "dative", "dep", "det", "dobj", "expl", "intj", "mark"),
    *("meta", "neg", "nmod", "npadvmod", "nsubj", "nsubjpass", "nummod", "oprd", "parataxis", "pcomp", "pobj"),
    *("poss", "preconj", "predet", "prep", "prt", "punct", "quantmod", "relcl", "xcomp"),
)
DEPENDENCY_IDS = {label: row for row, label in enumerate(_DEPENDENCIES, start=1)}

# In shards and for masking, a tag byte also says whether its piece is the first of a word.
WORD_START = 0x80
TAG_BITS = 0x7F
