"""The training and test sets of own_file.py: samples of four public data sets, of any size, balanced or skewed."""

import csv
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, f1_score

DATA_SETS = ("hwu64", "snips", "reviews", "clinc")
SKEW = 10  # in a skewed sample, the largest class has this many times the rows of the smallest
TEST_ROWS = 1500

Rows = list[tuple[str, str]]  # texts and their labels


class Sample(NamedTuple):
    train: Rows
    test: Rows

    def scores(self, predicted: list[str]) -> dict[str, float]:
        """Test rows are weighted so that each class has the share that it has in training, as new data would."""
        gold = [label for _, label in self.test]
        in_train, in_test = Counter(label for _, label in self.train), Counter(gold)
        weights = [in_train[label] / in_test[label] for label in gold]
        return {
            "macro_f1": f1_score(gold, predicted, labels=sorted(in_test), average="macro", sample_weight=weights),
            "accuracy": accuracy_score(gold, predicted, sample_weight=weights),
        }


def _table(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


@cache
def _split(name: str, split: str, data: Path) -> Rows:
    if name == "hwu64":
        rows = [row for path in sorted((data / "bio/hwu64_bracket" / split).iterdir()) for row in _table(path, ";")]
        return [(row["answer_from_anno"], f"{row['scenario']}_{row['intent']}") for row in rows]
    if name == "snips":
        texts, labels = ((data / "bio/snips" / split / file).read_text().splitlines() for file in ("seq.in", "label"))
        return list(zip(texts, labels, strict=True))
    if name == "clinc":
        return [(row["text"], row["label"]) for row in _table(data / f"classify/clinc/{split}.csv")]
    from nltk.corpus import sentence_polarity

    rows = [(" ".join(words), label) for label in ("pos", "neg") for words in sentence_polarity.sents(categories=label)]
    return [row for number, row in enumerate(rows) if (number % 16 == 0) == (split == "test")]


def sample(name: str, size: int, is_skewed: bool, seed: int, data: Path) -> Sample:
    """About `size` training rows, or fewer if the classes run out. A small sample has only some of the classes."""
    generator, by_class = np.random.default_rng([seed, size]), defaultdict(list)
    test = _split(name, "test", data)
    test_texts = {text.lower() for text, _ in test}
    for text, label in _split(name, "train", data):
        if text.strip() and text.lower() not in test_texts:
            by_class[label].append(text)
    classes = generator.permutation(sorted(by_class))[: max(10, size // 10)].tolist()
    shares = np.geomspace(SKEW if is_skewed else 1, 1, len(classes))
    wanted = size * shares / shares.sum()
    if is_skewed:  # keep the skew when the largest class runs out
        wanted *= min(max(map(len, by_class.values())) / wanted[0], 1)
    train = [
        (by_class[label][number], label)
        for label, count in zip(classes, wanted, strict=True)
        for number in generator.permutation(len(by_class[label]))[: max(round(count), 2)]
    ]
    test = [row for row in test if row[1] in classes]
    return Sample(
        [train[number] for number in generator.permutation(len(train))],
        [test[number] for number in generator.permutation(len(test))[:TEST_ROWS]],
    )
