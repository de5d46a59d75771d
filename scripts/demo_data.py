"""Write the demo's data into a folder: NLTK's `gutenberg` books, and its `sentence_polarity` reviews as a CSV file."""

import csv
import sys
from pathlib import Path

from nltk.corpus import gutenberg, sentence_polarity

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "books").mkdir(parents=True, exist_ok=True)
    for name in gutenberg.fileids():
        (folder / "books" / name).write_text(gutenberg.raw(name), encoding="utf-8")
    with (folder / "reviews.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for category, label in (("pos", "positive"), ("neg", "negative")):
            writer.writerows((" ".join(words), label) for words in sentence_polarity.sents(categories=category))
