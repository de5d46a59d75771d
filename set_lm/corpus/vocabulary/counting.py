"""Counts the words of a stream of text in bounded memory."""

from collections import Counter

from tokenizers import Tokenizer

from set_lm.progress import Meter
from set_lm.text.chars import without_surrogates

from ..sources import Source

MOST_DISTINCT = 2_000_000  # beyond this many different words, the rarer half is forgotten
LONGEST_WORD = 100  # WordPiece does not split a longer word, so no piece could help it
_MOST_HELD_CHARS = 200_000_000


def count_words(sources: list[Source], tokenizer: Tokenizer) -> Counter[str]:
    """How often each word occurs, once `tokenizer` has normalized the text and split off its punctuation."""
    # Counting what stands between spaces is fast, and the tokenizer then sees each distinct stretch only once. A text
    # without spaces has few repeated stretches, so they are handed over at intervals.
    stretches: Counter[str] = Counter()
    words: Counter[str] = Counter()
    inputs, chars, handed_over = [one for source in sources for one in source.inputs], 0, 0
    with Meter("Counting words", sum(one.chars for one in inputs)) as meter:
        for passage in (passage for one in inputs for passage in one.read()):
            stretches.update(passage.text.split())
            meter.update(chars := chars + len(passage.text))
            if chars - handed_over > _MOST_HELD_CHARS or len(stretches) > MOST_DISTINCT:
                words, stretches, handed_over = _with_words_of(stretches, words, tokenizer), Counter(), chars
    return _with_words_of(stretches, words, tokenizer)


def _with_words_of(stretches: Counter[str], words: Counter[str], tokenizer: Tokenizer) -> Counter[str]:
    for stretch, count in stretches.items():
        normalized = tokenizer.normalizer.normalize_str(without_surrogates(stretch))
        for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normalized):
            if len(word) <= LONGEST_WORD:
                words[word] += count
    return Counter(dict(words.most_common(MOST_DISTINCT // 2))) if len(words) > MOST_DISTINCT else words
