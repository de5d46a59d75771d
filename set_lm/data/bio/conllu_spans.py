"""The spans of a CoNLL-U file. The format has no column for them, so corpora put them in MISC, as in `NER=B-PER`."""

import re
from collections.abc import Iterable
from pathlib import Path

from set_lm.errors import UserError

from ..columns import TAG_OPTION, Column, find_columns
from ..conllu import FIELDS, FORM, MISC, conllu_sentences
from ..read_options import ReadOptions
from ..reading import Reading, listed
from ..word_lines import conllu_tag_place
from .spans import OUTSIDE, Sentence, tagged_sentence

_MISC_TAG = re.compile(r"O|[BIESLU]-.+")
_WORD_CLASSES = ("upos", "xpos", "deprel")


def read_conllu_spans(lines: Iterable[str], path: Path, options: ReadOptions, reading: Reading) -> list[Sentence]:
    """`--label_column` may name a key of MISC or a column. In a column such as UPOS, each word is a span of its own."""
    sentences = [sentence for sentence in conllu_sentences(lines, path) if sentence.words]
    if not sentences:
        return []
    entries = [[_entries(cells[MISC]) for cells in sentence.words] for sentence in sentences]
    values: dict[str, set[str]] = {}
    for key, value in (entry for sentence in entries for word in sentence for entry in word.items()):
        values.setdefault(key, set()).add(value)
    columns = [
        Column.named("--text_column", options.text_column or FIELDS[FORM], ()),
        Column.named("--label_column", options.label_column or FIELDS[MISC], ()),
    ]
    header = [*FIELDS, *(key for key in values if key not in FIELDS)]
    word_at, tag_at = (place or 0 for place in find_columns(header, columns, path))
    key = _key_with_tags(values, path) if tag_at == MISC else header[tag_at]
    reading.taken = {"--text_column": header[word_at], "--label_column": key}
    input_places = [conllu_tag_place(options.tags, path)] if options.tags else []
    if input_places:
        reading.taken[TAG_OPTION] = FIELDS[input_places[0]]
    if tag_at in input_places:
        raise UserError(
            f"{path}: the model would read the tags in {FIELDS[tag_at]}, which are the labels that it is to predict. "
            f"Name another {TAG_OPTION}, or pass --grammar none."
        )

    def tag_of(cells: list[str], misc: dict[str, str]) -> str:
        value = misc.get(key, "_") if tag_at >= MISC else cells[tag_at]
        is_class = key in _WORD_CLASSES and not _MISC_TAG.fullmatch(value)
        return OUTSIDE if value == "_" else f"B-{value}" if is_class else value

    return [
        tagged_sentence(
            [cells[min(word_at, MISC)] for cells in sentence.words],
            list(map(tag_of, sentence.words, misc)),
            f"{path}, the sentence at line {sentence.line}",
            input_tags=(cells[place].strip() for place in input_places for cells in sentence.words),
        )
        for sentence, misc in zip(sentences, entries, strict=True)
    ]


def _entries(misc: str) -> dict[str, str]:
    """The keys and values of a MISC cell. A bare value has the key `misc`."""
    parts = (entry.rpartition("=") for entry in misc.split("|") if entry != "_")
    return {key or FIELDS[MISC]: value for key, _, value in parts}


def _key_with_tags(values: dict[str, set[str]], path: Path) -> str:
    # A mistyped tag must not hide its key, so that it is reported later.
    keys = [key for key, seen in values.items() if 2 * sum(bool(_MISC_TAG.fullmatch(one)) for one in seen) > len(seen)]
    if len(keys) > 1:
        raise UserError(f"{path} has tags under the keys {listed(keys)} of MISC. Choose one with --label_column.")
    if not keys:
        raise UserError(
            f"{path} is CoNLL-U without spans: its last column holds no BIO tags such as NER=B-PER. To label each word "
            "with its part of speech, pass --label_column upos."
        )
    return keys[0]
