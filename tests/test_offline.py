"""Without a network, the first message says everything that has to be fetched ahead."""

import datasets
import huggingface_hub
import nltk
import pytest

from set_lm.errors import UserError
from set_lm.hub import download_dataset, open_dataset
from set_lm.text.parameters import RESOURCES, parameters_from_nltk
from tests.helpers import free_port


def test_a_dataset_is_given_up_before_the_librarys_slow_retries(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(datasets, "load_dataset_builder", lambda *_, **__: pytest.fail("it would retry"))
    with pytest.raises(UserError, match="hf download --repo-type dataset some/text"):
        open_dataset("some/text", None, "train")


def test_a_dataset_that_was_fetched_ahead_needs_no_network(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    snapshot = tmp_path / "datasets--some--pairs" / "snapshots" / ("c" * 40)
    snapshot.mkdir(parents=True)
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs" / "main").write_text(snapshot.name)
    assert download_dataset("some/pairs", "*") == snapshot


def test_all_of_nltks_data_is_named_at_once(monkeypatch, tmp_path):
    monkeypatch.setattr(nltk.data, "path", [])
    downloader = nltk.downloader.Downloader(f"http://127.0.0.1:{free_port()}/index.xml", str(tmp_path))
    monkeypatch.setattr(nltk, "download", downloader.download)
    with pytest.raises(FileNotFoundError, match=" ".join(RESOURCES) + ".*NLTK_DATA"):
        parameters_from_nltk()
