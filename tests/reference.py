"""The slow, obvious route from text to ids and tags. Every fast path must equal it."""

from bisect import bisect_right
from functools import cache

import nltk

from set_lm.text.tags import PENN_TAGS

STRAIGHT = str.maketrans("‘’“”", "''\"\"")


@cache
def perceptron():
    """What `nltk.pos_tag` uses, loaded once."""
    return nltk.tag.PerceptronTagger()


def tagged_words(sentence):
    """(offset, word, tag id) for each of NLTK's words."""
    sentence = sentence.translate(STRAIGHT)
    found, offset = [], 0
    for word, tag in perceptron().tag(nltk.word_tokenize(sentence, preserve_line=True)):
        while sentence[offset].isspace():
            offset += 1
        found.append((offset, word, PENN_TAGS.ids[tag]))
        was_double_quote = word in ("``", "''") and sentence[offset] == '"'
        offset += 1 if was_double_quote else len(word)
    return found


def sentences(text):
    """(offset, sentence) for each of NLTK's sentences, cut from the raw text."""
    straight, found, offset = text.translate(STRAIGHT), [], 0
    for sentence in nltk.sent_tokenize(straight):
        offset = straight.index(sentence, offset)
        found.append((offset, text[offset : offset + len(sentence)]))
        offset += len(sentence)
    return found


def encode(text, wordpiece):
    """(ids, tag ids) for each sentence. `wordpiece` is a `tokenizers.Tokenizer` that sees no special tokens."""
    spans = sentences(text)
    words = [(start + at, tag, i) for i, (start, line) in enumerate(spans) for at, _, tag in tagged_words(line)]
    starts = [word[0] for word in words]
    encoded = [([], []) for _ in spans]
    encoding = wordpiece.encode(text, add_special_tokens=False)
    for piece, (offset, _) in zip(encoding.ids, encoding.offsets, strict=True):
        while text[offset].isspace():  # a space belongs to the next word
            offset += 1
        _, tag, sentence = words[bisect_right(starts, offset) - 1]
        encoded[sentence][0].append(piece)
        encoded[sentence][1].append(tag)
    return encoded
