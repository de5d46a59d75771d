"""Where today's code cannot vouch for what the first release wrote, it says so."""

import json
from pathlib import Path

import pytest

from tests import made_up
from tests.helpers import contents, main, read_json


@pytest.fixture
def said(capsys):
    """Run a command that must succeed, and return its messages."""

    def run(*arguments):
        capsys.readouterr()
        assert main(arguments) == 0
        return capsys.readouterr().err

    return run


def test_a_start_that_was_not_recorded_is_said_to_be_unchecked(said, expected):
    command = expected["commands"]["pretrained"].split()
    assert "a change to bert cannot be noticed" in said(*command)
    assert "cannot be noticed" not in said(*command, "--out", "todays", "--train.steps", 1)


@pytest.mark.parametrize("run", ["classifier", "labeller"])  # with and without an overlap
def test_a_card_says_that_copies_were_not_looked_for_until_they_are(said, expected, run):
    export, card = ["export", run, "--out", "card"], Path("card/README.md")
    assert "missed near copies" in said(*export) and "missed near copies" in card.read_text()
    said(*expected["commands"][run].split())
    assert "missed near copies" not in said(*export) + card.read_text()


def test_a_corpus_from_a_file_that_was_misread_is_kept_and_reported(said, expected):
    assert "0.1.0" not in said(*expected["commands"]["corpus"].split())
    sentences = made_up.sentences(60)
    articles = ({"id": "1", "url": "?curid=1", "title": "T", "text": " ".join(sentences[i::6])} for i in range(6))
    Path("wiki_00").write_text("\n".join(map(json.dumps, articles)))
    command = ["prepare", "wiki_00", "--out", "wiki", "--tokenizer", "corpus", "--workers", 1]
    assert "0.1.0" not in said(*command) + said(*command)
    manifest = read_json("wiki/manifest.json")
    del manifest["reader_version"]
    Path("wiki/manifest.json").write_text(json.dumps(manifest))
    before = contents(Path("wiki"))
    assert "escapes in wiki_00" in said(*command) and contents(Path("wiki")) == before


def test_an_unfinished_run_is_named_and_its_card_follows_the_scores_until_it_is_edited(said, expected):
    command, card = ["export", "classifier", "--out", "card"], Path("card/README.md")
    metrics = read_json("classifier/metrics.json")
    Path("classifier/metrics.json").unlink()  # as a sweep does when it is given more seeds
    assert "is unfinished" in said(*command) and "None were measured" in card.read_text()
    for overlaps in ([], ["Two texts are copies."]):
        Path("classifier/metrics.json").write_text(json.dumps(metrics | {"overlaps": overlaps}))
        assert "is unfinished" not in said(*command)
        assert "| accuracy |" in card.read_text() and ("are copies" in card.read_text()) == bool(overlaps)
    assert "Updated" not in said(*command)
    card.write_text("My own card.")
    assert "was edited" in said(*command) and card.read_text() == "My own card."
