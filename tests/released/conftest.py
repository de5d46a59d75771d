import tarfile
from pathlib import Path

import pytest

from tests.helpers import read_json


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Change into a fresh copy of the folders that the release wrote, and return its commands and results."""
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path / "release", filter="data")
    monkeypatch.chdir(tmp_path / "release")
    return read_json("expected.json")
