"""`set-lm inspect`: remarks on a corpus, sample sentences, and a chart like the SET paper's Figure 2."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.storage.files import make_folder
from set_lm.text.tags import WORD_START, unpacked

from .config import InspectConfig
from .shards import Corpus

_LOWER_CASED_SHARE = 0.9


def open_corpus(config: InspectConfig) -> Corpus:
    corpus = Corpus.open(config.corpus)
    if config.figure:
        make_folder(Path(config.figure).parent)
    return corpus


def remarks(manifest: dict[str, Any]) -> list[str]:
    """What a user should know before training on this corpus."""
    found = []
    for source, counts in zip(manifest["sources"], manifest["counts_by_source"], strict=True):
        sentences = counts.get("sentences", {"read": 0})
        if not sentences["read"]:
            found.append(f"{source['name']} held no text.")
            continue
        if (
            "tagger" not in manifest["settings"]
            and sentences["without_capitals"] >= _LOWER_CASED_SHARE * sentences["read"]
        ):
            found.append(f"{source['name']} is lower-cased, so the tagger misses its proper nouns.")
        if (dropped := 1 - counts["words"]["kept"] / max(counts["words"]["read"], 1)) > 0.5:
            found.append(
                f"{dropped:.0%} of the words of {source['name']} were dropped, as duplicates or in overlong sentences. "
                "If its lines were wrongly joined, name its --layout."
            )
        if sentences["in_no_pair"] > sentences["kept"] / 2:
            found.append(f"Most sentences of {source['name']} have no neighbour, and pretraining uses only pairs.")
        caps = [f"{key} {value:,}" for key, value in source["options"].items() if key.startswith("max_")]
        if caps:
            found.append(f"{source['name']} was read up to {' and '.join(caps)}.")
    return found


def mean_sentence_words(manifest: dict[str, Any]) -> float:
    return manifest["counts"]["words"]["kept"] / manifest["counts"]["sentences"]["kept"]


def draw_figure(manifest: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    lengths, tags = figure.subplots(2)
    counts = manifest["sentences_by_words"]
    lengths.bar(range(len(counts)), counts, width=1)
    lengths.set(xlabel=f"words in a sentence (mean {mean_sentence_words(manifest):.1f})", ylabel="sentences")
    by_count = sorted(manifest["words_by_tag"].items(), key=lambda item: -item[1])
    tags.bar([name.removeprefix("FEN") for name, _ in by_count], [count for _, count in by_count])
    tags.set(xlabel="tag", ylabel="words", xmargin=0.01)
    tags.tick_params("x", rotation=90)
    figure.savefig(path, dpi=120)


def sentence_records(corpus: Corpus) -> Iterator[dict[str, Any]]:
    """Every sentence, as `inspect --jsonl` prints it."""
    tokenizer = corpus.load_tokenizer()
    names = np.array(tokenizer.convert_ids_to_tokens(range(len(tokenizer))), object)
    tag_names = np.array(list(map(tokenizer.tag_set.tokens.get, range(tokenizer.tag_set.size))), object)
    for shard in corpus.shards:
        for number, document in enumerate(shard.documents.tolist()):
            tokens, tags = shard.sentence(number)
            yield {"doc": document, "tokens": names[tokens].tolist(), "tags": tag_names[unpacked(tags)].tolist()}


def _spelled(tokenizer: Any, word: np.ndarray) -> str:
    return "".join(tokenizer.decode(word.tolist()).split()).replace("##", "")


def sample_sentences(corpus: Corpus, count: int) -> Iterator[str]:
    """Sentences from evenly spaced places in the corpus, with each word written as word/TAG."""
    tokenizer = corpus.load_tokenizer()
    places = np.unique(((np.arange(count) + 0.5) * corpus.sentence_count / max(count, 1)).astype(int))
    for tokens, tags in corpus.sentences_at(places):
        starts = np.union1d(0, np.flatnonzero(tags & WORD_START))
        words = (_spelled(tokenizer, word) for word in np.split(tokens, starts[1:]))
        names = (tokenizer.tag_set.tokens[tag] for tag in unpacked(tags[starts]).tolist())
        yield " ".join(f"{word}/{name.removeprefix('FEN')}" for word, name in zip(words, names, strict=True))
