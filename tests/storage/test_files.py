import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest

from set_lm.checkpoints.saving import save_tokenizer
from set_lm.checkpoints.tokenizers import load_tokenizer
from set_lm.errors import UserError
from set_lm.storage.files import atomic, locked, write_bytes
from tests.helpers import started

WRITER = """
import sys
from pathlib import Path
from set_lm.storage.files import atomic

with atomic(Path(sys.argv[1])) as folder:
    folder.mkdir()
    (folder / "weights").write_text("half")
    print("writing", flush=True)
    input()
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_next_attempt_removes_what_a_killed_job_left_and_nothing_else(tmp_path):
    with started(sys.executable, "-c", WRITER, tmp_path / "out[1]", stdin=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == "writing\n"
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    (tmp_path / ".out[1].0123abcd.partial").mkdir()  # the first release left no lock beside it
    (tmp_path / ".out[1].mine.partial").touch()
    write_bytes(tmp_path / "out[1]", b"whole")
    assert names(tmp_path) == [".out[1].mine.partial", "out[1]"]


def test_cleaning_spares_a_job_that_is_still_writing(tmp_path):
    with started(sys.executable, "-c", WRITER, tmp_path / "out", stdin=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == "writing\n"
        with locked(tmp_path), atomic(tmp_path / "out") as folder:
            folder.mkdir()
        writer.communicate("\n")
        assert writer.returncode == 0
    assert (tmp_path / "out/weights").read_text() == "half"
    assert not list(tmp_path.glob(".out*"))


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_write_that_fails_inside_a_library_is_one_message(bert, tmp_path):
    tokenizer = load_tokenizer(str(bert), with_tags=False)
    message = r"Could not write .*out: File too large\. Fix that"
    with pytest.raises(UserError, match=message), files_limited_to(2000), atomic(tmp_path / "out") as folder:
        save_tokenizer(tokenizer, folder)
    assert names(tmp_path) == []
    with pytest.raises(KeyError), atomic(tmp_path / "out"):
        raise KeyError("a fault of our own keeps its traceback")
