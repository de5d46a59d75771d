"""numba's `njit`, with a folder for its compiled code even where numba finds none by itself.

numba tries `NUMBA_CACHE_DIR`, the folder of the source and the home folder, and refuses to define a cached function
if all are read-only, as in many containers. The files that an export carries therefore take `njit` from this module.
"""

import atexit
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import numba

njit = numba.njit


def _private_temporary_folder() -> str:
    """The same folder for all of a user's jobs, so that they compile once, unless someone else could write to it."""
    folder = Path(tempfile.gettempdir(), f"set-lm-numba-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return str(folder)
    # numba runs whatever it finds in its cache, so a folder that is not ours alone is unsafe.
    single_use = tempfile.mkdtemp(prefix="set-lm-numba-")
    atexit.register(shutil.rmtree, single_use, ignore_errors=True)
    return single_use


def _ensure_cache_folder() -> str:
    """Returns `NUMBA_CACHE_DIR`, which stays empty if numba has a place of its own."""
    try:
        njit(cache=True)(lambda: None)  # looks for a folder, and compiles nothing
    except RuntimeError:
        os.environ["NUMBA_CACHE_DIR"] = _private_temporary_folder()
        numba.config.reload_config()
    return numba.config.CACHE_DIR


CACHE_DIR = _ensure_cache_folder()
