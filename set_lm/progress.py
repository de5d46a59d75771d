"""Messages and progress on standard error: a live bar in a terminal, plain lines in a batch log."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Timer
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
ERROR_METRICS = ("mae", "rmse")  # these are in the units of a regression's target, and lower is better
_SECONDS_BETWEEN_LINES = (3, 60)  # in a log, the interval starts at the first value and doubles up to the second
_MOMENT_S = 3.0  # a shorter wait needs no explanation
_ITEMS_BETWEEN_UPDATES = 2048


def say(message: str) -> None:
    """Print a message on standard error."""
    console.print(message)


@contextmanager
def silenced() -> Iterator[None]:
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet


@contextmanager
def explained(message: str, shown: bool = True) -> Iterator[None]:
    """Say `message` if the block takes more than a moment."""
    if not shown:
        yield
        return
    timer = Timer(_MOMENT_S, say, [message])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


@contextmanager
def compiling_explained(shown: bool) -> Iterator[None]:
    """Say once that numba is compiling. Code that comes from its cache is not reported."""
    if not shown or "numba" not in sys.modules:
        yield
        return
    from numba.core import event

    class Notices(event.Listener):
        is_said = False

        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("set_lm.") and not self.is_said:
                say(
                    "Compiling set-lm's fast loops for this machine, each when it is first needed; later runs skip this"
                )
                self.is_said = True

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notices()):
        yield


def duration(seconds: float) -> str:
    """Format a time as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))


def points(score: float, sign: str = "") -> str:
    """Format a fraction in percent, without the % sign."""
    return f"{100 * score:{sign}.1f}"


def shown_score(name: str, value: float) -> str:
    """People see every score in percent, and a loss or an error as it is. JSON files hold fractions."""
    return f"{value:.3f}" if name.endswith("loss") or name in ERROR_METRICS else f"{points(value)}%"


class Meter:
    """A progress bar. If `total` is known, it estimates the time left from the work done since it started."""

    def __init__(self, label: str, total: float | None, done: int = 0, shown: bool = True) -> None:
        self._label, self._total, self._first, self._shown = label, total, done, shown
        self.started = self._last_line = time.monotonic()
        self._pause = _SECONDS_BETWEEN_LINES[0]
        columns = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}"))
        self._bar = Progress(
            next(columns),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            next(columns),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not (shown and console.is_terminal),
        )
        self._task = self._bar.add_task(label, total=self._total, completed=done, status="")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, done: float, status: str = "") -> None:
        now = time.monotonic()
        if self._total and self._first < done <= self._total:
            left = (now - self.started) * (self._total - done) / (done - self._first)
            status = f"{status}  {duration(left)} left".strip()
        self._bar.update(self._task, completed=done, status=status)
        if self._shown and not console.is_terminal and now - self._last_line >= self._pause:
            share = f" {min(done / self._total, 1):4.0%}" if self._total else ""
            say(f"{self._label}{share}  {status}")
            self._last_line, self._pause = now, min(2 * self._pause, _SECONDS_BETWEEN_LINES[1])


def counted[T](items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` and show a progress bar, which is updated rarely enough to cost nothing per item."""
    with Meter(label, total) as meter:
        for done, item in enumerate(items, start=1):
            if not done % _ITEMS_BETWEEN_UPDATES:
                meter.update(done, f"{done:,} so far")
            yield item
