from tests import made_up
from tests.helpers import read_json


def test_the_command_says_how_much_an_extended_vocabulary_saves(cli, bert, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(made_up.sentences(100)))
    size = len(made_up.vocabulary()) + 2
    shown = cli("vocabulary", tmp_path / "text.txt", "--extend", bert, "--size", size, "--out", tmp_path / "out")
    record = read_json(tmp_path / "out/vocabulary.json")
    assert record["size"] == size and record["tokens_per_word"] < record["tokens_per_word_before"]
    assert all(f"{record[name]:.3f}" in shown for name in ("tokens_per_word", "tokens_per_word_before"))
