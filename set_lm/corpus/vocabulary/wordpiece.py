"""Chooses a vocabulary's pieces from word counts. The same counts always give the same pieces, in the same order."""

import string
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from tokenizers import Tokenizer, pre_tokenizers, trainers
from tokenizers.models import WordPiece

from set_lm.errors import UserError

CONTINUES = "##"  # marks a piece that does not start its word
# BERT's layout. The tags' vectors lie in the unused rows.
RESERVED = ["[PAD]", *(f"[unused{number}]" for number in range(99)), "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_FEWEST_USES = 2  # of a piece that is longer than one character
_UNKNOWN_SHARE = 1e-5  # the rarest characters get no piece, up to this share of the text
_MOST_WORDS_FED, _WORDS_AT_ONCE = 20_000_000, 10_000


def wordpiece_model(pieces: list[str], unknown: str) -> WordPiece:
    return WordPiece({piece: row for row, piece in enumerate(pieces)}, unk_token=unknown)


def new_pieces(words: Counter[str], size: int, cased: bool) -> list[str]:
    """At most `size` pieces: the reserved rows, single characters, and what the `tokenizers` library merges of them."""
    letters = (string.ascii_letters if cased else string.ascii_lowercase) + string.digits
    typeable = {*letters, *string.punctuation, *(CONTINUES + letter for letter in letters)}
    alphabet = typeable | _alphabet(words)
    start = [*RESERVED, *sorted(alphabet, key=lambda piece: (len(piece), piece))]
    if size < len(start):
        raise UserError(
            f"--size is {size:,}, but the special tokens, the tags and this text's characters need {len(start):,} rows."
        )
    # The trainer breaks ties by ids, and would number the characters in an order that changes from run to run.
    # As special tokens they get their ids from us.
    trainer = trainers.WordPieceTrainer(
        vocab_size=size, min_frequency=_FEWEST_USES, special_tokens=start, show_progress=False
    )
    tokenizer = Tokenizer(WordPiece())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    spelled = {word: count for word, count in words.items() if len(word) > 1 and alphabet >= {*_characters(word)}}
    tokenizer.train_from_iterator(_as_text(spelled), trainer)
    rows = tokenizer.get_vocab(with_added_tokens=False)
    return sorted(rows, key=rows.__getitem__)


def extended_pieces(words: Counter[str], size: int, base: list[str], unknown: str) -> list[str]:
    """`base`, followed by the characters that it lacks, and then by the words that save the most tokens."""
    pieces = base + sorted(_alphabet(words).difference(base))
    if size < len(pieces):
        raise UserError(f"--size is {size:,}, but with this text's characters the vocabulary has {len(pieces):,} rows.")
    model = wordpiece_model(pieces, unknown)
    saved = {word: count * (len(model.tokenize(word)) - 1) for word, count in words.items() if count >= _FEWEST_USES}
    best = sorted((word for word in saved if saved[word]), key=lambda word: (-saved[word], word))
    return pieces + best[: size - len(pieces)]


def tokens_per_word(words: Counter[str], model: WordPiece) -> float:
    """Here a punctuation mark counts as a word."""
    return sum(count * len(model.tokenize(word)) for word, count in words.items()) / words.total()


def _characters(word: str) -> list[str]:
    return [word[0], *(CONTINUES + character for character in word[1:])]


def _alphabet(words: Counter[str]) -> set[str]:
    """The pieces of one character that the words need, without the rarest."""
    uses: Counter[str] = Counter()
    for word, count in words.items():
        for piece in _characters(word):
            uses[piece] += count
    rarest_first = sorted(uses, key=lambda piece: (uses[piece], piece))
    totals, allowed = accumulate(uses[piece] for piece in rarest_first), _UNKNOWN_SHARE * uses.total()
    kept = {piece for piece, total in zip(rarest_first, totals, strict=True) if total > allowed}
    return kept | {piece[-1] for piece in kept}  # the trainer adds each character's plain form in any case


def _as_text(words: dict[str, int]) -> Iterator[str]:
    """The trainer takes only text, so each word is repeated. The counts of a large text are scaled down first."""
    scale = sum(words.values()) // _MOST_WORDS_FED + 1
    for word, count in words.items():
        for left in range(count // scale, 0, -_WORDS_AT_ONCE):
            yield f"{word} " * min(left, _WORDS_AT_ONCE)
