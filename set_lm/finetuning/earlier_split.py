"""Resuming a folder that version 0.1.0 started.

That version read each row as it was written, and its split kept only exact copies of an example together.
"""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from set_lm.errors import UserError
from set_lm.progress import say
from set_lm.training.run_folder import IDENTITY, read_run

from .labelled_data import LabelledData


def is_from_first_release(out: str) -> bool:
    """Whether version 0.1.0 started the run in `out`. It recorded no defaults."""
    record = read_run(Path(out).expanduser())
    return record is not None and "defaults" not in record


def _recorded_data(out: str) -> list[str]:
    """The words that describe the data of the runs in `out`, its fingerprint among them."""
    folder = Path(out).expanduser()
    # A comparison records its data in the folder of each variant.
    records = (read_run(file.parent) for pattern in (IDENTITY, f"baseline/{IDENTITY}") for file in folder.glob(pattern))
    return " ".join(str(record["identity"].get("data", "")) for record in records if record).split()


def read_as_recorded(out: str, read: Callable[[bool], LabelledData]) -> LabelledData:
    """`read(False)`, unless version 0.1.0 trained the runs in `out` on the verbatim reading, which is `read(True)`."""
    if not (is_from_first_release(out) and (recorded := _recorded_data(out))):
        return read(False)
    with suppress(UserError):
        if (data := read(False)).fingerprint in recorded:
            return data
    with suppress(UserError):
        if (data := read(True)).fingerprint in recorded:
            say("This run keeps its data as version 0.1.0 read it. A new --out gets today's reading of the same files.")
            return data
    return read(False)  # the files have changed, which the reader or the folder now reports


def split_as_recorded(
    out: str, split_by: Callable[[np.ndarray], LabelledData], copy_groups: np.ndarray, exact_keys: Iterable[Hashable]
) -> LabelledData:
    """Split the data by `copy_groups`, unless the runs in `out` were trained on the split by equal `exact_keys`."""
    recorded, data = _recorded_data(out), split_by(copy_groups)
    if not recorded or data.fingerprint in recorded:
        return data
    numbers: dict[Hashable, int] = {}
    earlier = split_by(np.array([numbers.setdefault(key, len(numbers)) for key in exact_keys]))
    if earlier.fingerprint not in recorded:
        return data
    earlier.overlaps.append(
        "This run keeps the split of the release that started it. A new --out gets one that keeps copies on one side."
    )
    return earlier
