"""Truncating pairs in memory that grows with their length, and not with its square.

`tokenizers` keeps what it cuts off each text as overflowing windows, and then builds every combination of the two
texts' windows. So two long texts are shortened before it combines them. The result is the same, but for the
overflowing windows, of which a few remain to show that the pair was cut.
"""

from typing import Any

from tokenizers import Encoding, Tokenizer


def with_linear_truncation(tokenizer: Any) -> Any:
    """A shallow copy of a transformers tokenizer that truncates this way. It cannot give overflowing tokens."""
    stand_in = object.__new__(type(tokenizer))
    vars(stand_in).update(vars(tokenizer), _tokenizer=LinearBackend(tokenizer.backend_tokenizer))
    return stand_in


class LinearBackend:
    """Passes everything on to a `Tokenizer`, except the encoding of two long texts."""

    def __init__(self, backend: Tokenizer) -> None:
        vars(self)["_backend"] = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._backend, name, value)

    def encode_batch(self, examples: list, add_special_tokens: bool, is_pretokenized: bool) -> list[Encoding]:
        backend, options = self._backend, {"add_special_tokens": add_special_tokens, "is_pretokenized": is_pretokenized}
        truncation = backend.truncation
        limit = truncation["max_length"] if truncation and truncation["strategy"] == "longest_first" else None
        is_long = [limit is not None and _is_long_pair(example, limit, is_pretokenized) for example in examples]
        if is_long == [False] and isinstance(examples[0], str):  # a batch would be handed to another thread
            return [backend.encode(examples[0], **options)]
        if not any(is_long):
            return backend.encode_batch(examples, **options)

        short = iter(
            backend.encode_batch([x for x, long in zip(examples, is_long, strict=True) if not long], **options)
        )
        plain, encodings = _without_post_processing(backend), []
        for example, long in zip(examples, is_long, strict=True):
            if long:
                sides = plain.encode_batch(example, add_special_tokens=False, is_pretokenized=is_pretokenized)
                _shorten(sides, truncation["max_length"], truncation["direction"])
                encodings.append(backend.post_process(*sides, add_special_tokens))
            else:
                encodings.append(next(short))
        if padding := backend.padding:
            longest = max(map(len, encodings))
            for encoding in encodings:
                encoding.pad(
                    longest, **{key: padding[key] for key in ("direction", "pad_id", "pad_type_id", "pad_token")}
                )
        return encodings


def _is_long_pair(example: Any, limit: int, is_pretokenized: bool) -> bool:
    """A text of fewer characters than `limit` has too few windows for their combinations to matter."""
    if isinstance(example, str) or len(example) != 2:
        return False
    if is_pretokenized:
        return all(not isinstance(words, str) and sum(map(len, words)) > limit for words in example)
    return len(example[0]) > limit and len(example[1]) > limit


def _without_post_processing(backend: Tokenizer) -> Tokenizer:
    """A copy that neither truncates nor pads. Turning those off in `backend` would disturb other threads."""
    plain = Tokenizer(backend.model)
    plain.normalizer, plain.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
    plain.add_tokens([token for _, token in sorted(backend.get_added_tokens_decoder().items())])
    plain.encode_special_tokens = backend.encode_special_tokens
    return plain


def _shorten(sides: list[Encoding], limit: int, direction: str) -> None:
    """Leave each side over `limit`, so that the real truncation cuts it again and so replaces its many windows.

    The longer side must stay the longer one, because truncation gives it the extra token of an odd budget.
    """
    shortest = min(map(len, sides))
    for side in sides:
        side.truncate(limit + 1 + (len(side) > shortest), direction=direction)
