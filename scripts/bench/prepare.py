"""`set-lm prepare` beside the usual NLTK and `tokenizers` pipeline, in words/s.

    python scripts/bench/prepare.py FOLDER... [--copies 10] [--tokenizer NAME]

The usual pipeline runs on one core, on a million words from the start of each folder, already read and cut into
paragraphs; its ids and tags must equal ours. We are timed as a whole command on the whole folder, start-up included.
`--copies` also times that many altered copies of all folders, to show how time and memory grow.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"
sys.path.append(str(Path(__file__).parents[2]))

import numpy as np
import psutil
from measure import report, seconds

from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.corpus.config import PrepareConfig
from set_lm.corpus.documents import capped
from set_lm.corpus.layout import detect_layout, paragraphs
from set_lm.corpus.sources import open_source
from set_lm.text.chars import join, straighten, to_codes
from set_lm.text.pieces import PieceSplitter
from set_lm.text.tagger import Tagger
from set_lm.text.tags import PENN_TAGS
from tests import reference

SAMPLE_WORDS = 1_000_000


def documents(folder, max_words=None):
    """The documents in a folder, each as a list of paragraphs."""
    source = open_source(folder, PrepareConfig(sources=[], out="unused"))
    for passage in capped(chain.from_iterable(one.read() for one in source.inputs), None, max_words):
        yield paragraphs(passage.text, passage.layout or detect_layout(passage.text))


def usual_rate(texts, tokenizer):
    wordpiece, encoded = tokenizer.backend_tokenizer, []
    wordpiece.encode_special_tokens = True
    wordpiece.no_truncation()
    reference.encode("Load the models.", wordpiece)
    elapsed = seconds(lambda: [encoded.extend(reference.encode(text, wordpiece)) for text in texts])
    text, spans = join(texts)
    annotation, (ids, offsets) = tokenizer.annotator.annotate(text, spans), PieceSplitter(wordpiece).split(text, spans)
    ours = [ids.tolist(), annotation.tags["grammar_ids"][annotation.words_at(offsets)].tolist()]
    if ours != [list(chain(*column)) for column in zip(*encoded, strict=True)] or len(annotation.sentences) != len(
        encoded
    ):
        sys.exit("Our sentences, ids or tags differ from the reference's.")
    print(f"Ids and tags equal the reference on {len(ids):,} pieces.")
    return len(text.split()) / elapsed, annotation.sentence_words(straighten(text))


def compare_taggers(sentences, tokenizer):
    tagger = Tagger(json.loads(tokenizer.tagger_parameters)["tagger"], PENN_TAGS)
    text, words = join(list(chain(*sentences)))
    codes, ends, theirs, ours = to_codes(text), np.cumsum(list(map(len, sentences)), dtype=np.int32), [], []
    slow = seconds(
        lambda: theirs.extend(PENN_TAGS.ids[tag] for one in sentences for _, tag in reference.perceptron().tag(one))
    )
    cold, warm = (seconds(lambda: ours.append(tagger.tag(codes, words, ends))) for _ in range(2))
    if ours[-1].tolist() != theirs:
        sys.exit("Our tags differ from NLTK's.")
    report("NLTK's tagger alone", len(words) / slow, "words/s")
    report("our tagger alone, warm", len(words) / warm, "words/s", f"{slow / warm:.0f}x; {slow / cold:.0f}x cold")


def command_rate(source, tokenizer, workers, scratch):
    """Words/s, and the most memory that any one process held."""
    out = Path(tempfile.mkdtemp(dir=scratch))
    command = [sys.executable, "-m", "set_lm", "prepare", source, "--out", out, "--workers", str(workers)]
    command += ["--tokenizer", tokenizer]
    cores, memory, started = sorted(os.sched_getaffinity(0))[:workers], 0, time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, preexec_fn=lambda: os.sched_setaffinity(0, cores), **quiet)
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            memory = max(memory, *(one.memory_info().rss for one in (process, *process.children())))
            process.wait(0.25)
    elapsed, counts = time.perf_counter() - started, json.loads((out / "manifest.json").read_text())["counts"]
    words = counts["words"]["read"]
    return (
        words / elapsed,
        f"{words / 1e6:.1f}M words, {counts['words']['kept'] / words:.0%} kept, {memory / 2**20:.0f} MiB",
    )


def write_copies(folders, copies, target):
    """Each copy ends its sentences with a word of its own, and respells the words with five common endings."""
    texts = ["\n".join(document) + "\n" for folder in folders for document in documents(folder)]
    with target.open("w") as file:
        for copy in range(copies):
            mark = "".join(chr(ord("a") + int(digit)) for digit in f"{copy:02}")
            changes = [(f"{end} ", f"{mark}{end} ") for end in ("ing", "tion", "ly", "ness", "ian")]
            changes += [(f"{letter}.{space}", f"{letter} zu{mark}.{space}") for letter in "edsnty" for space in " \n"]
            for text in texts:
                for old, new in changes if copy else ():
                    text = text.replace(old, new)
                file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--copies", type=int, default=0)
    parser.add_argument("--tokenizer", default=PrepareConfig.tokenizer)
    options = parser.parse_args()
    tokenizer = load_set_tokenizer(options.tokenizer)
    with tempfile.TemporaryDirectory() as scratch:
        for folder in options.folders:
            usual, sentences = usual_rate(list(chain(*documents(folder, SAMPLE_WORDS))), tokenizer)
            report(f"{Path(folder).name}: the usual pipeline", usual, "words/s")
            rate, remark = command_rate(folder, options.tokenizer, 1, scratch)
            report(f"{Path(folder).name}: set-lm, 1 worker", rate, "words/s", f"{rate / usual:.1f}x; {remark}")
        compare_taggers(sentences, tokenizer)
        for copies in (1, options.copies) if options.copies else ():
            write_copies(options.folders, copies, Path(scratch, "copies.jsonl"))
            (one, remark), (two, remark_two) = (
                command_rate(f"{scratch}/copies.jsonl", options.tokenizer, n, scratch) for n in (1, 2)
            )
            report(f"{copies} copies in one file, 1 worker", one, "words/s", remark)
            report(f"{copies} copies in one file, 2 workers", two, "words/s", f"{two / one:.2f}x one; {remark_two}")


if __name__ == "__main__":
    main()
