"""A corpus has the ids of its tokenizer, whatever kind that is, and the reference's tags."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, normalizers, pre_tokenizers

from set_lm.corpus.shards import Corpus
from set_lm.text.chars import join
from set_lm.text.pieces import PieceSplitter
from set_lm.text.tags import PENN_TAGS, TAG_BITS, WORD_START
from tests import made_up, reference
from tests.helpers import json_lines
from tests.text.family_checkpoints import byte_pairs, save_checkpoint, unigram, wordpiece


def changed(backend, added=(), **parts):
    for name, part in parts.items():
        setattr(backend, name, part)
    backend.add_tokens(list(added))
    return backend


_SQUEEZING = [
    normalizers.Nmt(),
    normalizers.NFKC(),
    normalizers.Strip(left=False),
    normalizers.Replace(Regex(" {2,}"), " "),
]
BACKENDS = {
    "byte pairs": byte_pairs,
    "byte pairs with a prefix space": lambda: byte_pairs(add_prefix_space=True),
    "unigram": unigram,
    "unigram that squeezes spaces": lambda: changed(
        unigram(), normalizer=normalizers.Sequence(_SQUEEZING), pre_tokenizer=pre_tokenizers.Metaspace()
    ),
    "no cuts": lambda: changed(unigram(), pre_tokenizer=pre_tokenizers.Metaspace(split=False)),
    "a normalizer that looks past a space": lambda: changed(wordpiece(), normalizer=normalizers.Replace("a dog", "it")),
    "added words": lambda: changed(wordpiece(), added=["a dog", "n't"]),
}
PARTS = [
    " ",
    " ",
    " ",
    "  ",
    "\t",
    "\xa0",
    "\u200b",
    "\u0301",
    "¨",
    "a",
    "a dog",
    "dog",
    "The",
    "didn",
    "'t",
    "'s",
    "n't",
]
PARTS += [".", ",", "...", '"', "”", "—", "1", "000", "é", "中", "😀", "<s>", "<mask>", "[SEP]"]


@cache
def splitters(kind):
    own = BACKENDS[kind]()
    ours = PieceSplitter(own)
    own.encode_special_tokens, own.post_processor = True, None
    return ours, own


@pytest.mark.parametrize("kind", BACKENDS)
@settings(max_examples=60)
@given(texts=st.lists(st.lists(st.sampled_from(PARTS), max_size=20).map("".join), max_size=4))
def test_pieces_are_the_tokenizers_own(kind, texts):
    (ours, own), (text, spans) = splitters(kind), join(texts)
    ids, offsets = [], []
    for one, (start, _) in zip(texts, spans, strict=True):
        encoding = own.encode(one)
        ids += encoding.ids
        offsets += [start + min(len(one) - len(one[at:].lstrip()), len(one) - 1) for at, _ in encoding.offsets]
    assert [found.tolist() for found in ours.split(text, spans)] == [ids, offsets]


@pytest.mark.parametrize("make_backend", [byte_pairs, lambda: unigram(spare_pieces=70_000)], ids=["BPE", "large"])
def test_a_corpus_has_the_references_ids_and_tags_and_no_duplicates(cli, tmp_path, make_backend):
    _, own = save_checkpoint("RoBERTa", "Model", tmp_path / "base", make_backend())
    sentences = list(dict.fromkeys(made_up.sentences(30)))
    paragraphs = ["They are gonna go.  She didn't say “no”.", " ".join(sentences[:9]), " ".join(sentences[9:])]
    (tmp_path / "a.txt").write_text("\n\n".join([*paragraphs, sentences[3]]))
    cli("prepare", tmp_path / "a.txt", "--out", tmp_path / "out", "--tokenizer", tmp_path / "base", "--workers", 1)

    own.encode_special_tokens = True
    expected = [sentence for paragraph in paragraphs for sentence in reference.encode(paragraph, own)]
    corpus = Corpus.open(tmp_path / "out")
    found = [corpus.shards[0].sentence(number) for number in range(len(corpus.shards[0].documents))]
    assert [(ids.tolist(), (tags & TAG_BITS).tolist()) for ids, tags in found] == expected
    assert (found[0][1] >= WORD_START).sum() == 5, "NLTK splits gonna, but a masked word is hidden whole."
    assert corpus.manifest["format_version"] == 2

    tagged = corpus.load_tokenizer()(paragraphs[0], add_special_tokens=False, split_special_tokens=True)
    assert tagged["grammar_ids"] == expected[0][1] + expected[1][1]
    first = json_lines(cli("inspect", tmp_path / "out", "--jsonl"))[0]
    assert first["tags"] == [PENN_TAGS.tokens[tag] for tag in expected[0][1]]
    assert " the/DT " in cli("inspect", tmp_path / "out", "--samples", 100)
