import pytest

from tests import made_up, tagged_data
from tests.helpers import json_lines, main, read_json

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
    assert "spacy:MODEL or given" in prepare(plain, "--tagger", "stanza", fails=True)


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
