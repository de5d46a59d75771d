"""Made-up sentences with tags of their own, in each format that can hold them."""

import json
import random

from tests import made_up

CLASSES = {"DET": ["the", "a"], "NOUN": made_up.ANIMALS + made_up.THINGS, "VERB": made_up.DEEDS}
FRENCH = [
    "Le chat dort dans la cuisine et il ne veut pas sortir.",
    "Nous avons visité une église qui est très ancienne.",
    "Elle parle avec les élèves pour préparer la fête du village.",
]


def sentences(count, rename=str):
    """(words, tags, class, BIO labels). Only the tag of the last word, A or B at random, tells the class and span."""
    rng, found = random.Random(0), {}
    while len(found) < count:
        tags = ["DET", "NOUN", "VERB", "DET", "NOUN"]
        words = (*(rng.choice(CLASSES[tag]) for tag in tags), "box")
        is_a = rng.random() < 0.5
        labels = ["O", "B-Actor", "O", "O", "O", "B-Thing" if is_a else "O"]
        found[words] = (list(words), list(map(rename, [*tags, "AB"[not is_a] * 2])), "yes" if is_a else "no", labels)
    return list(found.values())


def conllu(rows):
    def block(words, tags, label, labels):
        cells = zip(words, tags, labels, strict=True)
        lines = (f"{n}\t{w}\t_\t{t}\tx{t}\t_\t0\tdep\t_\tNER={b}\n" for n, (w, t, b) in enumerate(cells, start=1))
        return f"# label = {label}\n{''.join(lines)}\n"

    return "".join(block(*row) for row in rows)


def conll(rows):
    return "".join(
        f"# label = {label}\n" + "".join(map("{} {} {}\n".format, words, tags, labels)) + "\n"
        for words, tags, label, labels in rows
    )


def jsonl(rows):
    return "".join(json.dumps(dict(zip(("tokens", "pos", "label", "tags"), row, strict=True))) + "\n" for row in rows)


WRITERS = {"conllu": conllu, "conll": conll, "jsonl": jsonl}


def write(path, rows):
    path.write_text(WRITERS[path.suffix[1:]](rows))
    return path
