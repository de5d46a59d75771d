"""The transfer set and the teacher's answers in a job's folder. Each is computed once, and a stopped job goes on."""

import json
from collections.abc import Callable
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.errors import damage_reported
from set_lm.progress import Meter
from set_lm.storage.files import make_folder, write_array, write_bytes
from set_lm.training.runtime import Runtime
from set_lm.training.stopping import STOP_FILE, stop_requests

TRANSFER, TEXTS = "transfer", "texts.jsonl"
_CHUNK = 4_096  # examples in one file of answers; a folder's files depend on this number


def stored_examples(out: Path, kind: Any, make: Callable[[], list[Any]]) -> list[Any]:
    file = out / TRANSFER / TEXTS
    if not file.exists():
        make_folder(file.parent)
        write_bytes(file, "".join(json.dumps(kind.as_json(one)) + "\n" for one in make()).encode())
    with damage_reported(f"Could not read {file}"):
        return [kind.of_json(json.loads(line)) for line in file.read_bytes().splitlines()]


def stored_answers(
    out: Path, examples: list[Any], answer: Callable[[list], np.ndarray], runtime: Runtime
) -> np.ndarray:
    """`answer(examples)`, computed a chunk at a time. Every process must call this."""
    chunks = list(batched(examples, _CHUNK))
    files = [out / TRANSFER / f"answers-{number:05}.npy" for number in range(len(chunks))]
    missing = runtime.on_main(lambda: [number for number, file in enumerate(files) if not file.exists()])
    done = len(examples) - sum(len(chunks[number]) for number in missing)
    meter = Meter("The teacher is labelling", len(examples), done, shown=runtime.is_main)
    with stop_requests(out / STOP_FILE, runtime) as stop, meter:
        for number in missing:
            runtime.on_main(partial(write_array, files[number], answer(list(chunks[number]))))
            done += len(chunks[number])
            meter.update(done, f"{done:,} texts")
            if stop.is_asked_of_any_process():
                raise stop.stopped(f"when the teacher had labelled {done:,} of {len(examples):,} texts")
    return runtime.on_main(lambda: np.concatenate(list(map(_load, files))))


def _load(file: Path) -> np.ndarray:
    with damage_reported(f"Could not read {file}, which you may delete"):
        return np.load(file)
