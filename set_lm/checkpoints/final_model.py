"""Putting a model into a run's `final/`, where the user may have added or edited files."""

import filecmp
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from set_lm.progress import say
from set_lm.storage.files import PARTIAL, atomic, remove

from .saving import WEIGHTS, write_model


def save_final_model(final: Path, model: Any, tokenizer: Any) -> None:
    # The user may have made `final/` while the run went on, or have deleted `metrics.json` to have it made again.
    already_exists, staged = final.exists(), final.with_name(f".{final.name}{PARTIAL}")
    with atomic(staged if already_exists else final) as folder:
        write_model(folder, model, tokenizer)
    if already_exists:
        install_model(staged, final)
        remove(staged)


def _is_copy(file: Path, original: Path) -> bool:
    return file.is_file() and original.is_file() and filecmp.cmp(file, original, shallow=False)


def install_model(source: Path, final: Path, earlier_sources: Sequence[Path] = ()) -> None:
    """Make `final` hold the model in `source`, and lose nothing of the user's.

    Files that the user added stay. A file that matches neither `source` nor any of the `earlier_sources` was edited by
    the user. It stays while the weights are the same, and moves to a subfolder when they are replaced.
    """
    if not final.exists():
        with atomic(final) as folder:
            shutil.copytree(source, folder)
        return
    # The weights come last, so that a job that is killed on the way still finds the old ones when it runs again.
    names = sorted((file.name for file in source.iterdir() if file.is_file()), key=lambda name: name == WEIGHTS)
    if _is_copy(final / WEIGHTS, source / WEIGHTS):
        names = [name for name in names if not (final / name).exists()]
    aside = next(folder for number in count(1) if not (folder := final / f"edited-{number}").exists())
    for name in names:
        target = final / name
        if target.exists() and not any(_is_copy(target, folder / name) for folder in (source, *earlier_sources)):
            say(f"{final} gets another model. Your edited {name} moves to {aside}.")
            aside.mkdir(exist_ok=True)
            target.rename(aside / name)
        with atomic(target) as copy:
            shutil.copy(source / name, copy)
