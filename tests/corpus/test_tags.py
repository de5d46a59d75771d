import json

import numpy as np
import pytest

from set_lm.corpus.shards import Corpus
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.pairs import PairSampler
from tests import made_up, tagged_data
from tests.helpers import contents, json_lines, main, read_json

ROWS = tagged_data.sentences(60)


@pytest.fixture
def prepare(cli, bert, tmp_path):
    def run(*arguments, out="out", **options):
        return cli("prepare", *arguments, "--out", tmp_path / out, "--tokenizer", bert, "--workers", 1, **options)

    return run


def word_tags(cli, corpus):
    records = json_lines(cli("inspect", corpus, "--jsonl"))
    pieces = (zip(record["tokens"], record["tags"], strict=True) for record in records)
    return [[tag[3:] for token, tag in sentence if not token.startswith("##")] for sentence in pieces]


@pytest.mark.parametrize("suffix", tagged_data.WRITERS)
def test_given_tags_reach_the_shards(cli, prepare, tmp_path, suffix):
    (folder := tmp_path / "treebank").mkdir()
    (folder / "LICENSE").write_text("Anyone may use this.")
    tagged_data.write(folder / f"a.{suffix}", ROWS)
    prepare(folder, "--tagger", "given")
    assert word_tags(cli, tmp_path / "out") == [row[1] for row in ROWS]
    assert read_json(tmp_path / "out/manifest.json")["format_version"] == 2


def test_a_tag_set_may_be_larger_than_a_byte(cli, prepare, tmp_path):
    rows = [(words, [f"T{n}x{i}" for i in range(6)], *rest) for n, (words, _, *rest) in enumerate(ROWS)]
    prepare(tagged_data.write(tmp_path / "a.jsonl", rows), "--tagger", "given")
    assert word_tags(cli, tmp_path / "out") == [row[1] for row in rows]
    assert list(read_json(tmp_path / "out/manifest.json")["words_by_tag"].values()) == [1] * 360


def test_sources_and_options_that_do_not_fit_are_refused(prepare, tmp_path):
    (plain := tmp_path / "a.txt").write_text(made_up.documents(1)[0] + "\nOne more line.\nAnd yet one more.")
    tagged = tagged_data.write(tmp_path / "a.conllu", ROWS)
    assert "a.txt has no tags" in prepare(plain, "--tagger", "given", fails=True)
    assert "No word of the data has a tag" in prepare(tagged, "--tagger", "given", "--tag_column", "feats", fails=True)
    assert "Add --tagger given" in prepare(tagged, "--tag_column", "upos", fails=True)
    assert "spacy:MODEL, shape or given" in prepare(plain, "--tagger", "stanza", fails=True)


def test_french_gets_english_tags_only_on_request(prepare, bert, tmp_path, capsys):
    lines = [f"{sentence[:-1]} {number}." for number in range(20) for sentence in tagged_data.FRENCH]
    (path := tmp_path / "french").mkdir()
    (path / "a.txt").write_text("\n".join(lines))
    (path / "LICENSE").write_text("You are free to use the text, and to pass it on with this notice. " * 5)
    for _ in range(2):
        assert "does not look like English" in prepare(path, fails=True)
    assert main(["prepare", path, "--out", tmp_path / "out", "--tokenizer", bert, "--tagger", "nltk"]) == 0
    assert "Most of its tags will be wrong" in " ".join(capsys.readouterr().err.split())


def test_any_spacy_pipeline_gives_its_own_words_and_tags(cli, prepare, tmp_path):
    spacy = pytest.importorskip("spacy")
    pipeline = spacy.blank("de")
    ruler = pipeline.add_pipe("attribute_ruler")
    ruler.add([[{}]], {"POS": "NOUN"})
    ruler.add([[{"IS_PUNCT": True}]], {"POS": "PUNCT"})
    (path := tmp_path / "a.txt").write_text(
        " ".join(f"Die {one} {thing}." for one in "xyz" for thing in made_up.THINGS)
    )
    assert "neither an installed" in prepare(path, "--tagger", f"spacy:{tmp_path / 'pipeline'}", fails=True)
    pipeline.to_disk(tmp_path / "pipeline")
    prepare(path, "--tagger", f"spacy:{tmp_path / 'pipeline'}")
    assert word_tags(cli, tmp_path / "out") == [["NOUN", "NOUN", "NOUN", "PUNCT"]] * 30


def test_a_treebanks_notices_are_not_its_text(cli, prepare, tmp_path):
    (folder := tmp_path / "treebank").mkdir()
    for name in ("LICENSE.txt", "README.md"):
        (folder / name).write_text("Anyone may use this.")
    tagged_data.write(folder / "a.conllu", ROWS[:30])
    tagged_data.write(folder / "licences.conllu", ROWS[30:])
    cli("vocabulary", folder, "--size", 300, "--out", tmp_path / "vocabulary")
    assert read_json(tmp_path / "vocabulary/vocabulary.json")["words"] == 6 * len(ROWS)
    for out, options in {"given": ["--tagger", "given"], "out": []}.items():
        prepare(folder, *options, out=out)
        manifest = read_json(tmp_path / out / "manifest.json")
        assert manifest["counts"]["sentences"]["read"] == len(ROWS)

    del manifest["reader_version"]  # as the first release wrote it
    manifest["sources"][0]["files"]["LICENSE.txt"] = "its checksum"
    (tmp_path / "out/manifest.json").write_text(json.dumps(manifest))
    before = contents(tmp_path / "out")
    prepare(folder)
    assert contents(tmp_path / "out") == before


def test_a_word_without_a_tag_is_masked_whole(prepare, tmp_path):
    rows = [([*words, "opened"], ["X", *"_" * 6], *rest) for words, _, *rest in ROWS]
    prepare(tagged_data.write(tmp_path / "a.jsonl", rows), "--tagger", "given")
    corpus = Corpus.open(tmp_path / "out")
    tokenizer, sampler = corpus.load_tokenizer(), PairSampler(corpus, "train", 0, 64)
    assert list(tokenizer.tag_ids) == ["X"]
    in_pretraining = Masker.of(sampler, tokenizer, 0.5).draw(sampler, 0, 40).build(np.arange(40)).token_labels
    under_trainer = tokenizer.masking_collator(0.5)([tokenizer(tokenizer.tagged(*row[:2])) for row in rows])["labels"]
    first, second = tokenizer("opened", add_special_tokens=False, with_tags=False)["input_ids"]
    for labels in (in_pretraining, under_trainer.numpy().ravel()):
        places = np.flatnonzero(labels == first)
        assert len(places) and (labels[places + 1] == second).all() and tokenizer.sep_token_id not in labels
