"""A corpus in a made-up language, with BERT's size of vocabulary and the sentence lengths of real text.

It needs no network and no NLTK data, since its tagger is made up too.
`python -m tests.made_up_language FOLDER DOCUMENTS` writes it.
"""

import io
import json
import sys
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path

import numpy as np
import transformers

from set_lm import SetTokenizer
from set_lm.cli.main import main
from tests import made_up

_TAGS_BY_ENDING = {"a": "NN", "e": "VB", "i": "JJ", "o": "RB", "u": "IN"}


def _tagger():
    weights = {f"i suffix {ending}l{ending}": {tag: 1.0} for ending, tag in _TAGS_BY_ENDING.items()}
    tagger = {"weights": weights, "tagdict": {".": "."}, "classes": [".", *_TAGS_BY_ENDING.values()]}
    punkt = {"abbrev_types": [], "collocations": [], "sent_starters": [], "ortho_context": {}}
    return json.dumps({"format_version": 1, "tagger": tagger, "punkt": punkt}).encode()


def _words(count):
    syllables = [consonant + vowel for consonant in "bdfgkmnprstvz" for vowel in "aeiou"]
    stems = product(syllables, syllables, "bdg", _TAGS_BY_ENDING)
    return [f"{a}{b}{c}{ending}l{ending}" for a, b, c, ending in stems][:count]


def _document(words, rng, sentences=40):
    """Word frequencies follow Zipf's law, and each word often brings its own successor, so there is much to learn."""
    lines = []
    for length in rng.lognormal(3.05, 0.6, sentences).clip(4, 120).astype(int):
        ranks = (len(words) ** rng.random(length)).astype(int) - 1
        ranks[1::2] = np.where(
            rng.random(length // 2) < 0.7, 3 * ranks[: length // 2 * 2 : 2] % len(words), ranks[1::2]
        )
        lines.append(" ".join(words[rank] for rank in ranks).capitalize() + ".")
    return " ".join(lines)


def write_corpus(folder, vocabulary_size=30_522, documents=500):
    vocabulary = made_up.vocabulary()
    words = _words(vocabulary_size - len(vocabulary))
    vocabulary |= {word: row for row, word in enumerate(words, start=len(vocabulary))}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=512).save_pretrained(folder / "bert")
    SetTokenizer.from_pretrained(folder / "bert", tagger_file=_tagger()).save_pretrained(folder / "tokenizer")
    rng = np.random.default_rng(0)
    lines = (json.dumps({"text": _document(words, rng)}) + "\n" for _ in range(documents))
    (folder / "text.jsonl").write_text("".join(lines))
    options = ["--out", folder / "corpus", "--tokenizer", folder / "tokenizer", "--workers", 1]
    assert main(list(map(str, ["prepare", folder / "text.jsonl", *options]))) == 0
    return folder / "corpus"


if __name__ == "__main__":
    with redirect_stdout(io.StringIO()):
        write_corpus(Path(sys.argv[1]), documents=int(sys.argv[2]))
