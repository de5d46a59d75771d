"""Where a tokenizer puts its special tokens around one text or two, for code that builds inputs without calling it."""

from typing import Any, NamedTuple

import numpy as np

TEXT = -1


class Template(NamedTuple):
    """For a pair, BERT has the five slots [CLS] TEXT [SEP] TEXT [SEP], and RoBERTa has six."""

    ids: np.ndarray  # (slots,): a special token's id, or TEXT
    token_types: np.ndarray  # (slots,)

    @classmethod
    def of(cls, tokenizer: Any, texts: int) -> "Template":
        probe = tokenizer(*[["a"]] * texts, with_tags=False, return_token_type_ids=True)
        sides = probe.encodings[0].sequence_ids
        slots = [place for place, side in enumerate(sides) if side is None or place == sides.index(side)]
        ids = [probe["input_ids"][0][place] if sides[place] is None else TEXT for place in slots]
        return cls(np.array(ids, np.int32), np.array(probe["token_type_ids"][0], np.uint8)[slots])

    @property
    def special_count(self) -> int:
        return int((self.ids != TEXT).sum())

    @property
    def around_text(self) -> tuple[list[int], list[int]]:
        """The special tokens before the first text, and all slots after it."""
        ids = self.ids.tolist()
        return ids[: ids.index(TEXT)], ids[ids.index(TEXT) + 1 :]

    def lay_out(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The packed ids and token types of examples whose texts have `lengths`, of the shape (examples, texts).

        The ids are TEXT wherever a piece of a text belongs.
        """
        repeats = np.ones((len(lengths), len(self.ids)), np.int64)
        repeats[:, self.ids == TEXT] = lengths
        ids, token_types = (np.repeat(np.tile(slots, len(lengths)), repeats.ravel()) for slots in self)
        return ids, token_types
