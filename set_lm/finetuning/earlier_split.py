"""Resuming a folder that version 0.1.0 started. That version's split kept only exact copies of an example together."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

import numpy as np

from set_lm.training.run_folder import IDENTITY, read_run

from .labelled_data import LabelledData


def holds_a_run(out: str) -> bool:
    """Version 0.1.0 recorded a --dev_share or --split_seed that had no effect, so resuming has to accept it."""
    return (Path(out).expanduser() / IDENTITY).exists()


def split_as_recorded(
    out: str, split_by: Callable[[np.ndarray], LabelledData], copy_groups: np.ndarray, exact_keys: Iterable[Hashable]
) -> LabelledData:
    """Split the data by `copy_groups`, unless the runs in `out` were trained on the split by equal `exact_keys`."""
    folder, data = Path(out).expanduser(), split_by(copy_groups)
    # A comparison records its data in the folder of each variant.
    records = (read_run(file.parent) for pattern in (IDENTITY, f"baseline/{IDENTITY}") for file in folder.glob(pattern))
    recorded = " ".join(str(record["identity"].get("data", "")) for record in records if record).split()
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
