"""Sharing out the tagging among workers and the jobs of an array, a block of text at a time.

Each tagged block is a file, named by a hash of everything that went into it. So a rerun, another number of workers or
another machine finds the same files, and a changed source finds none of the old ones.
"""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

from set_lm.errors import UserError
from set_lm.progress import Meter
from set_lm.storage.files import digest_of, read_json, write_json

from .documents import Passage
from .shards import write_arrays
from .sources import BLOCK_CHARS, Input
from .tagging import BlockTagger, block_count

_tagger: BlockTagger  # set before the workers are forked, so each inherits it ready to use


@dataclass(frozen=True)
class _Block:
    path: Path
    chars: float  # its share of its input's estimated size
    read: Callable[[], Iterable[Passage]]


class BlockStore:
    """The folder of tagged blocks. `settings` are what a block depends on besides its text."""

    def __init__(self, folder: Path, settings: Any) -> None:
        self._folder, self._settings = folder, settings

    def _path(self, source: Input, suffix: object) -> Path:
        return self._folder / f"{digest_of([self._settings, source.identity])}.{suffix}"

    def finished_blocks(self, source: Input) -> list[Path] | None:
        """The input's tagged blocks in order, or None while any is missing."""
        count = 1
        if not source.is_one_block:
            if not self._path(source, "count").exists():
                return None
            count = read_json(self._path(source, "count"))
        paths = [self._path(source, number) for number in range(count)]
        return paths if all(path.exists() for path in paths) else None

    def fill(self, inputs: list[Input], tagger: BlockTagger, workers: int, job: int, jobs: int) -> None:
        """Tag the missing blocks in the share of one `job` of an array of `jobs`."""
        # With fewer large inputs than jobs, every job reads each of them and tags its share of the blocks.
        large = [source for source in inputs if not source.is_one_block]
        small = [source for source in inputs if source.is_one_block]
        shares = [(source, 0, 1) for source in small[job::jobs]]
        if len(large) >= jobs:
            shares += [(source, 0, 1) for source in large[job::jobs]]
        else:
            shares += [(source, (job + i) % jobs, jobs) for i, source in enumerate(large)]
        shares = [share for share in shares if self.finished_blocks(share[0]) is None]
        total = sum(source.chars / every for source, _, every in shares)
        blocks = (block for share in shares for block in self._missing_blocks(*share))
        _run(blocks, total, tagger, min(workers, len(shares)) if not large else workers)

    def _missing_blocks(self, source: Input, first: int, every: int) -> Iterator[_Block]:
        """Those among the blocks `first`, `first + every`, ... of an input that are not tagged yet."""
        if source.is_one_block:
            yield _Block(self._path(source, 0), source.chars, source.read)
            return
        count = 0
        for passages, chars in _blocks(source.read()):
            if count % every == first and not (path := self._path(source, count)).exists():
                yield _Block(path, chars, partial(iter, passages))
            count += 1
        write_json(self._path(source, "count"), count)


def _blocks(passages: Iterable[Passage]) -> Iterator[tuple[list[Passage], int]]:
    block, chars = [], 0
    for passage in passages:
        block.append(passage)
        chars += len(passage.text) + 1
        if chars >= BLOCK_CHARS:
            yield block, chars
            block, chars = [], 0
    if block:
        yield block, chars


def _tag_block(block: _Block) -> tuple[float, int]:
    tagged = _tagger.tag(block.read())
    write_arrays(block.path, tagged)
    return block.chars, block_count(tagged, "words")


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()


def _in_workers(blocks: Iterator[_Block], pool: ProcessPoolExecutor, workers: int) -> Iterator[tuple[float, int]]:
    """Results as they come, reading only a little ahead of the workers."""
    running: set[Future[tuple[float, int]]] = set()
    while True:
        if len(running) < 2 * workers and (block := next(blocks, None)):
            running.add(pool.submit(_tag_block, block))
            finished = {future for future in running if future.done()}
        elif running:
            finished = wait(running, return_when=FIRST_COMPLETED).done
        else:
            return
        running -= finished
        yield from (future.result() for future in finished)


def _run(blocks: Iterator[_Block], total_chars: float, tagger: BlockTagger, workers: int) -> None:
    global _tagger
    _tagger = tagger
    if workers <= 1:
        _show_progress(map(_tag_block, blocks), total_chars)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker)
    try:
        pool.submit(int).result()  # forks now, before the progress bar starts its thread
        _show_progress(_in_workers(blocks, pool, workers), total_chars)
    except BrokenProcessPool as error:
        raise UserError("A worker was killed, perhaps for lack of memory. Rerun with fewer --workers.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _show_progress(results: Iterable[tuple[float, int]], total_chars: float) -> None:
    done, words = 0.0, 0
    with Meter("Tagging", total_chars) as meter:
        for block_chars, block_words in results:
            done, words = done + block_chars, words + block_words
            meter.update(done, f"{words:,} words  {words / (time.monotonic() - meter.started):,.0f} words/s")
