"""Text and a vocabulary made up for the tests."""

import random
import string

ANIMALS = ["dog", "cat", "horse", "bird", "farmer", "teacher", "child", "sailor", "doctor", "king"]
DEEDS = ["found", "painted", "carried", "watched", "followed", "dropped", "opened", "cleaned"]
THINGS = ["box", "letter", "stone", "boat", "door", "apple", "lamp", "rope", "map", "basket"]
PLACES = ["in the garden", "near the river", "on a hill", "behind the school", "under a bridge"]
GOOD, BAD = ["good", "lovely", "great", "fine"], ["bad", "awful", "poor", "dull"]


def vocabulary():
    specials = ["[PAD]", *(f"[unused{i}]" for i in range(99)), "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    symbols = string.ascii_lowercase + string.digits
    words = [*ANIMALS, *DEEDS[:5], *THINGS, *" ".join(PLACES).split(), *GOOD, *BAD, "drop", "open", "clean", "##ed"]
    tokens = [*specials, *symbols, *string.punctuation, *"‘’“”—中", *(f"##{symbol}" for symbol in symbols), *words]
    return {token: row for row, token in enumerate(dict.fromkeys(tokens))}


def parts(rng):
    """Actor, action, theme and location."""
    theme = f"a {rng.choice(GOOD + BAD)} {rng.choice(THINGS)}"
    return f"The {rng.choice(ANIMALS)}", rng.choice(DEEDS), theme, rng.choice(PLACES)


def sentences(count, seed=0):
    """All different."""
    rng, found = random.Random(seed), {}
    while len(found) < count:
        found[" ".join(parts(rng)[: rng.choice([3, 4, 4])]) + "."] = None
    return list(found)


def documents(count, length=30):
    lines = sentences(count * length)
    paragraphs = [" ".join(lines[start : start + 5]) for start in range(0, len(lines), 5)]
    return ["\n".join(paragraphs[start : start + length // 5]) for start in range(0, len(paragraphs), length // 5)]


def reviews(count, seed=0):
    """(text, label), where the adjective decides."""
    return [(text, "praise" if set(GOOD) & set(text.split()) else "blame") for text in sentences(count, seed)]


def bracketed_sentences(count):
    rng, roles = random.Random(0), ("Actor", "Action", "Theme", "Location")
    return [" ".join(map("[{}: {}]".format, roles, parts(rng)[: rng.choice([3, 4])])) + " ." for _ in range(count)]
