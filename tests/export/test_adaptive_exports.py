import pytest

from tests import made_up
from tests.helpers import main, write_csv


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    """A classifier that was fine-tuned twice on one small file, and its `bert` export."""
    folder = tmp_path_factory.mktemp("adaptive")
    options = ["--data", write_csv(folder / "data.csv", [("text", "label"), *made_up.reviews(30)]), "--train.epochs", 1]
    for model, out in ((bert, "first"), (folder / "first", "second")):
        assert main(["finetune", "classify", "--model", model, *options, "--out", folder / out]) == 0
    assert main(["export", folder / "second", "--format", "bert", "--out", folder / "export"]) == 0
    return folder


def test_the_card_says_where_its_validation_scores_come_from(folder):
    card = (folder / "export/README.md").read_text()
    assert "This model was then trained on all rows." in card and "had been fine-tuned already" in card


def test_an_export_with_a_pooling_layer_is_scored_but_not_trained(cli, folder, tmp_path):
    options = ("classify", "--model", folder / "export", "--data", folder / "data.csv")
    assert "on 30 examples" in cli("evaluate", *options)
    assert "cannot be trained further" in cli("finetune", *options, "--out", tmp_path / "run", fails=True)
    assert not (tmp_path / "run").exists()


def test_a_fit_without_a_dev_set_announces_no_validation(bert, folder, tmp_path, capsys):
    options = ["--data", folder / "data.csv", "--train.epochs", 2, "--train.validate_every", 1, "--out", tmp_path]
    assert main(["finetune", "classify", "--model", bert, *options]) == 0
    assert "step 1: validation" not in capsys.readouterr().err
