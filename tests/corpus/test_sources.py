"""Which files a source stands for, which options it takes, and what it says of itself."""

import datasets
import pytest

from set_lm.corpus.config import PrepareConfig
from set_lm.corpus.sources import open_source, require_options_apply
from set_lm.errors import UserError
from tests import made_up
from tests.helpers import write_csv

DOCUMENTS = made_up.documents(4)


def opened(path, **options):
    config = PrepareConfig(sources=[str(path)], out="unused", **options)
    source = open_source(str(path), config)
    require_options_apply(config, [source])
    return source


def texts(source):
    return [passage.text for part in source.inputs for passage in part.read()]


def test_a_folder_that_datasets_saved_gives_each_row_once(tmp_path):
    datasets.DatasetDict(train=datasets.Dataset.from_dict({"text": DOCUMENTS})).save_to_disk(
        tmp_path, num_shards={"train": 2}
    )
    datasets.load_from_disk(tmp_path).map(lambda row: {"text": row["text"].upper()})  # leaves its cache there
    assert list(tmp_path.glob("train/cache-*.arrow"))
    assert texts(opened(tmp_path)) == texts(opened(tmp_path / "train")) == DOCUMENTS


def test_a_source_file_keeps_its_text_and_takes_only_options_that_apply(tmp_path):
    data = write_csv(tmp_path / "a.csv", [("text", "#2 text"), ("No.", "Yes.")])
    (tmp_path / "a.yaml").write_text(f"source: {data}\ncolumn: '#2 text'\n")
    assert texts(opened(tmp_path / "a.yaml")) == ["Yes."]
    (tmp_path / "a.yaml").write_text(f"source: {data}\nrevision: main\n")
    with pytest.raises(UserError, match=r"In .*a\.yaml, revision is for a Hub dataset"):
        opened(tmp_path / "a.yaml")


def test_an_option_needs_to_apply_to_only_some_files(tmp_path):
    write_csv(tmp_path / "b.csv", [("id", "story"), (1, "A row.")])
    (tmp_path / "a.txt").write_text("A file.")
    assert texts(opened(tmp_path, column="story")) == ["A file.", "A row."]


def test_a_source_describes_its_first_file(tmp_path):
    write_csv(tmp_path / "a.csv", [("id", "body"), (1, ""), (2, "A row.")])
    description = opened(tmp_path).description()
    assert description.endswith("a.csv is read as a table (--column 'body'; not used: 'id'), and begins 'A row.'")
