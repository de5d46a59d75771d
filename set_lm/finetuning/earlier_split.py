"""A folder that the first release started keeps its split, which held only exact copies of an example together."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TypeVar

import numpy as np

from set_lm.tasks.task import Problem
from set_lm.training.run_folder import IDENTITY, read_run

P = TypeVar("P", bound=Problem)


def exact_groups(keys: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def holds_a_run(out: str) -> bool:
    """The first release ignored a needless --dev_share or --split_seed but recorded it, so its runs need it still."""
    return (Path(out).expanduser() / IDENTITY).exists()


def as_the_folder_split_it(out: str, problem: P, split_the_earlier_way: Callable[[], P]) -> P:
    """`problem`, unless the runs in `out` were made on the earlier split. Copies that cross that one are overlaps."""
    folder = Path(out).expanduser()
    # A comparison keeps the identity of its data in the folder of each variant.
    records = (read_run(file.parent) for pattern in (IDENTITY, f"baseline/{IDENTITY}") for file in folder.glob(pattern))
    recorded = " ".join(str(record["identity"].get("data", "")) for record in records if record).split()
    if not recorded or problem.fingerprint in recorded:
        return problem
    earlier = split_the_earlier_way()
    if earlier.fingerprint not in recorded:
        return problem
    earlier.overlaps.append(
        "This run keeps the split of the release that started it. A new --out gets one that keeps copies on one side."
    )
    return earlier
