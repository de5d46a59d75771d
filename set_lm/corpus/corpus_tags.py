"""The tags of a corpus: choosing their tag set, and checking that an English tagger gets English text."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from pathlib import Path

from set_lm.checkpoints.tag_sets import Tagging
from set_lm.data.english import CHARS_SAMPLED, check_english
from set_lm.data.given_tags import count_tags, shown_tags
from set_lm.errors import UserError
from set_lm.progress import counted, say
from set_lm.text.given_annotator import GIVEN

from .documents import Passage, read_file
from .sources import Input, Source

_SOURCES_SAMPLED, _FILES_SAMPLED = 10, 3


def corpus_tagging(saved: Tagging, tagger: str, sources: list[Source]) -> Tagging:
    """Given tags are counted in a pass of their own, since every worker must give a tag the same id."""
    given: Counter[str] = Counter()
    if tagger == GIVEN:
        passages = (passage for source in sources for one in source.inputs for passage in one.read())
        given = count_tags(passage.text for passage in counted(passages, "Collecting the tags"))
        say(f"The sources have {shown_tags(given)}")
    return saved.for_learning(tagger, given)


def inputs_checked_for_english(sources: list[Source], tagger: str, may_go_on: bool) -> list[Input]:
    """Local files are sampled now. A Hub dataset is checked as its reading starts, so as not to fetch it twice."""
    for source in sources[:: len(sources) // _SOURCES_SAMPLED + 1]:
        options, texts = source.record["options"], []
        files = source.local_files or {}
        for path in _typical(list(files)):
            with suppress(UserError):  # a faulty file is reported when its turn comes
                passages = read_file(path, files[path], options.get("column"), options.get("layout"))
                texts += [passage.text for passage in _start(passages)]
        check_english(texts, source.name, tagger, may_go_on)

    def read_checked(name: str, read: Callable[[], Iterable[Passage]]) -> Iterator[Passage]:
        start = _start(rest := iter(read()))
        check_english([passage.text for passage in start], name, tagger, may_go_on)
        return chain(start, rest)

    return [
        replace(one, read=partial(read_checked, source.name, one.read))
        if source.local_files is None and number == 0
        else one
        for source in sources
        for number, one in enumerate(source.inputs)
    ]


def _typical(files: list[Path]) -> list[Path]:
    """The files at evenly spaced bytes of a source, so that a licence beside the text counts for little."""
    ends = list(accumulate(file.stat().st_size for file in files))
    places = ((number + 0.5) / _FILES_SAMPLED * ends[-1] for number in range(_FILES_SAMPLED) if files)
    return list(dict.fromkeys(files[bisect_left(ends, place)] for place in places))


def _start(passages: Iterator[Passage]) -> list[Passage]:
    taken, size = [], 0
    while size < CHARS_SAMPLED and (passage := next(passages, None)):
        taken.append(passage)
        size += len(passage.text) + 1
    return taken
