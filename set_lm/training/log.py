"""A run's `metrics.jsonl`, its trackers and its loss plot."""

import json
import os
from pathlib import Path
from typing import Any

from set_lm.storage.files import digest_of, write_bytes
from set_lm.storage.png import png_bytes

from .run_folder import IDENTITY

LOG = "metrics.jsonl"
PLOT = "loss.png"


def read_log(folder: Path) -> list[dict[str, Any]]:
    """The lines of a run's log, without a last line that was cut short when the job was killed."""
    path = folder / LOG
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith(b"}")]


class Log:
    def __init__(self, folder: Path, resumed_step: int, trackers: list[Any]) -> None:
        """Lines past `resumed_step` are dropped, since those steps run again."""
        self._folder = folder
        kept = [json.dumps(line) + "\n" for line in read_log(folder) if line["step"] <= resumed_step]
        write_bytes(folder / LOG, "".join(kept).encode())
        self._file = (folder / LOG).open("a", buffering=1)
        self._trackers = [_start_tracker(name, folder, resumed_step) for name in trackers]

    def write(self, line: dict[str, Any]) -> None:
        self._file.write(json.dumps(line) + "\n")
        for tracker in self._trackers:
            tracker.log({name: value for name, value in line.items() if name != "step"}, step=line["step"])

    def flush_to_disk(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
        for tracker in self._trackers:
            tracker.finish()


def _start_tracker(name: str, folder: Path, resumed_step: int) -> Any:
    from accelerate.tracking import TensorBoardTracker, WandBTracker

    if name == "tensorboard":
        tracker = TensorBoardTracker("tensorboard", str(folder), purge_step=resumed_step + 1)
    else:
        run_id = digest_of([str(folder.resolve()), (folder / IDENTITY).stat().st_mtime])
        project = os.environ.get("WANDB_PROJECT", "set-lm")
        tracker = WandBTracker(project, name=folder.resolve().name, id=run_id, resume="allow", dir=str(folder))
    tracker.start()
    return tracker


def plot_losses(folder: Path) -> None:
    from matplotlib.figure import Figure

    lines = read_log(folder)
    names = [name for name in lines[0] if name.endswith("loss") and not name.startswith("validation")] if lines else []
    if not names:
        return
    figure = Figure(figsize=(5.5 * len(names), 4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for key, label, style in ((name, "training", "-"), (f"validation_{name}", "validation", "o-")):
            if points := [(line["step"], line[key]) for line in lines if key in line]:
                axes.plot(*zip(*points, strict=True), style, label=label, linewidth=1, markersize=4)
        axes.set(xlabel="step", ylabel=name)
        axes.legend()
    write_bytes(folder / PLOT, png_bytes(figure))
