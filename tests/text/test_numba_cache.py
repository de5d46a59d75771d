"""A read-only installation with a read-only home folder. A file where each cache folder belongs also stops root."""

import os
import shutil
import sys

import pytest

from set_lm.export.export import _copy_code
from set_lm.text import tokenizer
from tests.helpers import ROOT, run


def run_without_cache_folders(folder, code):
    for package in {path.parent for path in folder.rglob("*.py")}:
        (package / "__pycache__").touch()
    (folder / "home").touch()
    (folder / "tmp").mkdir(exist_ok=True)
    places = {"HOME": "home", "XDG_CACHE_HOME": "home", "NUMBA_CACHE_DIR": "home", "TMPDIR": "tmp", "PYTHONPATH": "."}
    return run(sys.executable, "-c", code, cwd=folder, env={name: str(folder / to) for name, to in places.items()})


@pytest.mark.parametrize("is_private", [True, False])
def test_kernels_are_cached_in_a_temporary_folder_that_nobody_else_can_write_to(tmp_path, is_private):
    shutil.copytree(ROOT / "set_lm", tmp_path / "set_lm", ignore=shutil.ignore_patterns("__pycache__"))
    cache = tmp_path / "tmp" / f"set-lm-numba-{os.getuid()}"
    if not is_private:
        cache.mkdir(parents=True)
        cache.chmod(0o777)
    code = "import set_lm.corpus.deduplication, set_lm.text.chars as c; print(c.char_class(55) == c.DIGIT)"
    assert run_without_cache_folders(tmp_path, code) == "True\n"
    assert any(cache.rglob("*.nbi")) == is_private
    assert list((tmp_path / "tmp").iterdir()) == [cache]


def test_an_exports_code_finds_a_cache_by_itself(tmp_path):
    (tmp_path / "remote").mkdir()
    _copy_code(tokenizer, tmp_path / "remote")
    code = "import sys, remote.masking; print('set_lm' in sys.modules)"
    assert run_without_cache_folders(tmp_path, code) == "False\n"
