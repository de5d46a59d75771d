"""`SetTokenizer`: stock BERT's tokenizer, plus the grammar id of every piece."""

import hashlib
import json
import re
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from transformers import BatchEncoding, BertTokenizer

from .annotator import Annotator
from .chars import join, without_surrogates
from .parameters import parameters_from_nltk
from .tags import MASK_TAG_ID, NONE_TAG_ID, TAG_TOKENS

TAGGER_FILE = "tagger.json"
_TAG_TOKEN_IDS = {token: row for row, token in TAG_TOKENS.items()}


class SetTokenizer(BertTokenizer):
    """Adds `grammar_ids` to BERT's output: each piece has the tag of the word that holds its first character.

    The tag rows keep their `[unusedN]` names inside WordPiece, where no text can reach them, and are called `FENNN`,
    `FENDT`, ... only when ids and tokens are converted.
    """

    vocab_files_names: ClassVar = {**BertTokenizer.vocab_files_names, "tagger_file": TAGGER_FILE}
    model_input_names: ClassVar = [*BertTokenizer.model_input_names, "grammar_ids"]

    def __init__(self, tagger_file: str | bytes | None = None, **kwargs: Any) -> None:
        """`tagger_file` is the path of a saved `tagger.json`, or its contents."""
        if tagger_file is None:
            name = kwargs.get("name_or_path", "This tokenizer")
            raise ValueError(f"{name} has no {TAGGER_FILE}. For a BERT checkpoint, use SetTokenizer.from_bert(name).")
        super().__init__(**kwargs)
        self.tagger_parameters = tagger_file if isinstance(tagger_file, bytes) else Path(tagger_file).read_bytes()
        if not all((self._tokenizer.id_to_token(row) or "").startswith("[unused") for row in TAG_TOKENS):
            raise ValueError(
                f"The tags need rows {min(TAG_TOKENS)} to {max(TAG_TOKENS)} of the vocabulary to be [unused] tokens, "
                f"and in {self.name_or_path or 'this vocabulary'} they are not."
            )

    @classmethod
    def from_bert(cls, name: str | Path, **kwargs: Any) -> Self:
        """Pair a BERT checkpoint's vocabulary with the tagger from NLTK's data."""
        return cls.from_pretrained(name, tagger_file=parameters_from_nltk(), **kwargs)

    @cached_property
    def annotator(self) -> Annotator:
        return Annotator(self.tagger_parameters)

    @property
    def fingerprint(self) -> str:
        """Equal for two tokenizers when they give the same ids and tags."""
        backend = json.loads(self._tokenizer.to_str())
        rules = json.dumps([backend[part] for part in ("normalizer", "pre_tokenizer", "model")], sort_keys=True)
        return hashlib.sha256(rules.encode() + self.tagger_parameters).hexdigest()[:16]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "annotator"}

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        if isinstance(ids, int):
            return TAG_TOKENS.get(ids) or self._tokenizer.id_to_token(ids)
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        return [self.convert_ids_to_tokens(row) for row in map(int, ids) if row not in skipped]

    def _convert_token_to_id_with_added_voc(self, token: str) -> int:
        return _TAG_TOKEN_IDS.get(token) or super()._convert_token_to_id_with_added_voc(token)

    def _encode_plus(
        self, text: Any, text_pair: Any = None, is_split_into_words: bool = False, **kwargs: Any
    ) -> BatchEncoding:
        return_tensors = kwargs.pop("return_tensors", None)
        depth = 2 if is_split_into_words else 1
        if _depth(text) < depth:
            text, text_pair, is_batch = [text], [text_pair] if text_pair else None, False
        else:
            is_batch = True
        text, text_pair = _encodable(text), _encodable(text_pair)
        output = super()._encode_plus(text, text_pair, is_split_into_words=is_split_into_words, **kwargs)

        examples = zip(text, text_pair, strict=True) if text_pair is not None else text
        segments = [example if _depth(example) >= depth else (example,) for example in examples]
        owners = output.get("overflow_to_sample_mapping", range(len(segments)))
        output["grammar_ids"] = self._grammar_ids(output, segments, owners, is_split_into_words)

        if not is_batch and return_tensors is None and not kwargs.get("return_overflowing_tokens"):
            output.data = {name: rows[0] if isinstance(rows[0], list) else rows for name, rows in output.items()}
        return output.convert_to_tensors(return_tensors)

    def _grammar_ids(self, output: BatchEncoding, examples: list, owners: Any, is_split: bool) -> list[list[int]]:
        """Tag whole texts, before truncation, and look each piece's tag up by its offset or its word's number."""
        segments = list(chain.from_iterable(examples))
        encodings = output.encodings
        lengths = list(map(len, encodings))
        # Which segment each piece belongs to; NaN for the special tokens and padding that no segment has.
        sides = np.array(list(chain.from_iterable(encoding.sequence_ids for encoding in encodings)), float)
        in_text = ~np.isnan(sides)
        first_segments = np.cumsum([0, *map(len, examples)])[list(owners)]
        piece_segments = (np.repeat(first_segments, lengths) + sides)[in_text].astype(np.int64)

        if is_split:
            numbers = np.array([word or 0 for encoding in encodings for word in encoding.word_ids], np.int64)
            tags = self.annotator.tag_words([list(map(self._hide_special_tokens, words)) for words in segments])
            tags = tags[np.cumsum([0, *map(len, segments)])[piece_segments] + numbers[in_text]]
        else:
            offsets = np.array([start for encoding in encodings for start, _ in encoding.offsets], np.int32)
            text, spans = join(segments)
            annotation = self.annotator.annotate(self._hide_special_tokens(text), spans)
            tags = annotation.word_tags[annotation.words_at(spans[piece_segments, 0] + offsets[in_text])]

        ids = np.fromiter(chain.from_iterable(output["input_ids"]), np.int64, len(sides))
        grammar = np.full(len(ids), NONE_TAG_ID, np.uint8)
        grammar[in_text] = tags
        for token_id, tag in self._special_tags.items():
            grammar[ids == token_id] = tag
        flat, ends = grammar.tolist(), np.cumsum(lengths).tolist()
        return [flat[end - length : end] for end, length in zip(ends, lengths, strict=True)]

    @cached_property
    def _special_tags(self) -> dict[int, int]:
        untagged = dict.fromkeys((self.cls_token_id, self.sep_token_id, self.pad_token_id), NONE_TAG_ID)
        return {**untagged, self.mask_token_id: MASK_TAG_ID}

    @cached_property
    def _special_token_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.all_special_tokens)))

    def _hide_special_tokens(self, text: str) -> str:
        """Show the tagger a special token as one unknown word of the same length, not as brackets around a name."""
        if self._tokenizer.encode_special_tokens:
            return text
        return self._special_token_pattern.sub(lambda token: "x" * len(token[0]), text)

    def _pad(self, encoded_inputs: Any, **kwargs: Any) -> dict[str, Any]:
        padded = super()._pad(encoded_inputs, **kwargs)
        if "grammar_ids" in padded:
            tags = padded["grammar_ids"]
            padding = [NONE_TAG_ID] * (len(padded["input_ids"]) - len(tags))
            on_left = (kwargs.get("padding_side") or self.padding_side) == "left"
            padded["grammar_ids"] = padding + tags if on_left else tags + padding
        return padded

    def _save_pretrained(
        self, save_directory: str, file_names: tuple[str, ...], filename_prefix: str | None = None, **kwargs: Any
    ) -> tuple[str, ...]:
        path = Path(save_directory, f"{filename_prefix}-{TAGGER_FILE}" if filename_prefix else TAGGER_FILE)
        path.write_bytes(self.tagger_parameters)
        saved = super()._save_pretrained(save_directory, file_names, filename_prefix=filename_prefix, **kwargs)
        return (*saved, str(path))


def _depth(value: Any) -> int:
    """How many lists or tuples lie around the first string."""
    if not isinstance(value, list | tuple):
        return 0
    return 1 + (_depth(value[0]) if value else 0)


def _encodable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_encodable, value))
    return without_surrogates(value) if isinstance(value, str) else value
