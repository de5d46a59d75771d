"""Giving each piece of a tokenizer's output the tag of the word that it belongs to."""

import re
from itertools import accumulate, chain
from typing import Any

import numpy as np

from .annotator import Annotator
from .chars import join
from .tagged_text import TaggedText
from .tags import MASK_TAG_ID, NONE_TAG_ID


class TagAligner:
    """Tags whole texts, so that truncation changes no tag, and finds each piece's word by its offset or word id."""

    def __init__(self, tokenizer: Any) -> None:
        untagged = (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id)
        self._special_tags = dict.fromkeys(untagged, NONE_TAG_ID) | {tokenizer.mask_token_id: MASK_TAG_ID}
        self._may_trim_offsets = tokenizer.own_rules
        self._special_tokens = re.compile("|".join(map(re.escape, tokenizer.all_special_tokens)))

    def piece_tags(
        self, annotator: Annotator, output: Any, examples: list, is_split: bool, has_special_tokens: bool
    ) -> dict[str, list]:
        """For each tag input, rows that match `output["input_ids"]`.

        An example holds one segment or two. A segment is a text, or a list of words if it `is_split`.
        With `has_special_tokens`, a "[MASK]" in a segment is that token, and not ordinary text.
        """
        segments, first_segments = list(chain.from_iterable(examples)), list(accumulate(map(len, examples), initial=0))
        # Positions count words if the segments are split, and otherwise characters of the joined text.
        starts = list(accumulate((len(segment) + (not is_split) for segment in segments), initial=0))
        row_examples = output.get("overflow_to_sample_mapping", range(len(examples)))
        positions = [
            -1 if side is None else starts[first_segments[example] + side] + (place if is_split else place[0])
            for row, example in zip(output.encodings, row_examples, strict=True)
            for side, place in zip(row.sequence_ids, row.word_ids if is_split else row.offsets, strict=True)
        ]
        words, shown = np.array(positions, np.int32), self._as_unknown_words if has_special_tokens else _unchanged
        if is_split:
            word_tags = annotator.tag_words([list(map(shown, segment)) for segment in segments])
        else:
            text, spans = join(segments)
            if self._may_trim_offsets:  # RoBERTa places a piece that is only a space after that space
                words[np.isin(words, spans[:, 1])] = -1
            annotation = annotator.annotate(shown(text), spans)
            words, word_tags = annotation.words_at(words), annotation.tags

        rows = {}
        for name, tags in word_tags.items():
            piece_tags = iter(tags[words].tolist())  # shared by all rows: `map` stops at the end of each row's ids
            rows[name] = [list(map(self._special_tags.get, ids, piece_tags)) for ids in output["input_ids"]]
        return rows

    def _as_unknown_words(self, text: str) -> str:
        """Show the tagger a special token as one unknown word of the same length, not as brackets around a name."""
        if isinstance(text, TaggedText):  # its tags are known already
            return text
        return self._special_tokens.sub(lambda token: "x" * len(token[0]), text)


def _unchanged(text: str) -> str:
    return text
