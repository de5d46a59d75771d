"""Weights for a trained vocabulary. Each of its pieces starts from the pieces that a checkpoint splits it into."""

import json
from itertools import accumulate, chain
from typing import Any

import torch
from tokenizers.models import WordPiece
from torch import Tensor
from torch.nn import functional

from set_lm.corpus.vocabulary.wordpiece import CONTINUES
from set_lm.model.heads import SetForPreTraining


def splits(tokenizer: Any, source: Any) -> list[list[int]]:
    """For each row of `tokenizer`, the ids of the same text under the tokenizer `source`."""
    theirs, vocabulary = source.backend_tokenizer, source.get_vocab()
    theirs.no_padding()  # some checkpoints are saved with padding to a fixed length
    is_wordpiece = isinstance(theirs.model, WordPiece)
    # This model splits the end of a word: also its first piece is one that continues a word.
    endings = {piece: row for piece, row in vocabulary.items() if piece.startswith(CONTINUES)}
    endings |= {piece.removeprefix(CONTINUES): row for piece, row in endings.items()}
    ending_model = WordPiece(endings | {source.unk_token: source.unk_token_id}, unk_token=source.unk_token)
    special = {
        getattr(tokenizer, f"{role}_token"): getattr(source, f"{role}_token_id")
        for role in ("pad", "unk", "cls", "sep", "mask")
    }

    def split(piece: str) -> list[int]:
        if piece in special:
            return [special[piece]]
        if is_wordpiece and piece in vocabulary:
            return [vocabulary[piece]]
        if not piece.startswith(CONTINUES):
            return theirs.encode(f" {piece}", add_special_tokens=False).ids  # other tokenizers mark a word's start
        ending = piece.removeprefix(CONTINUES)
        if is_wordpiece:
            normalized = theirs.normalizer.normalize_str(ending) if theirs.normalizer else ending
            return [token.id for token in ending_model.tokenize(normalized)]
        return theirs.encode(ending, add_special_tokens=False).ids

    pieces = map(tokenizer.backend_tokenizer.id_to_token, range(len(tokenizer)))
    return [split(piece) or [source.unk_token_id] for piece in pieces]


def mean_rows(table: Tensor, groups: list[list[int]]) -> Tensor:
    """For each group of ids, the mean of those rows of `table`."""
    starts = torch.tensor([0, *accumulate(map(len, groups))][:-1])
    return functional.embedding_bag(torch.tensor([*chain(*groups)]), table, starts, mode="mean")


def extends(tokenizer: Any, base: Any) -> bool:
    """Whether `tokenizer` has all of `base`'s pieces under the same ids, and its rules, and further pieces."""
    ours, theirs = (json.loads(one.backend_tokenizer.to_str()) for one in (tokenizer, base))
    has_same_rules = all(ours[part] == theirs[part] for part in ("normalizer", "pre_tokenizer"))
    return has_same_rules and base.get_vocab().items() < tokenizer.get_vocab().items()


def add_pieces(model: SetForPreTraining, tokenizer: Any, base: Any) -> None:
    """Give a model whose tokenizer is `base` the rows for the further pieces of `tokenizer`."""
    first, groups = len(base), splits(tokenizer, base)[len(base) :]
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    decoder = model.cls.predictions.decoder
    for table in (model.get_input_embeddings().weight, decoder.weight):  # they may or may not be tied
        table[first:] = mean_rows(table, groups)
    decoder.bias[first:] = torch.stack([decoder.bias[group].min() for group in groups])  # as rare as its rarest part
