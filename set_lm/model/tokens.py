"""A batch without padding: its sequences end to end."""

from typing import NamedTuple

import torch
from torch import Tensor

IGNORED = -100  # the label of a token or sequence that takes no part in the loss, as in torch and transformers


class Tokens(NamedTuple):
    ids: Tensor  # (tokens,), like the next four
    grammar: Tensor | None
    dependencies: Tensor | None
    segments: Tensor
    positions: Tensor
    cu_seqlens: Tensor  # (sequences + 1,) int32: where each sequence starts, then the total
    max_seqlen: int  # no sequence is longer

    @property
    def firsts(self) -> Tensor:
        """The index of each sequence's first token, its [CLS]."""
        return self.cu_seqlens[:-1].long().clamp(max=self.ids.shape[0] - 1)


def unpad(
    input_ids: Tensor,
    attention_mask: Tensor | None,
    token_type_ids: Tensor | None,
    position_ids: Tensor | None,
    grammar_ids: Tensor | None,
    dependency_ids: Tensor | None,
) -> tuple[Tokens, Tensor]:
    """The real tokens of a (batch, length) input, and the index of each in that input flattened."""
    is_real = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask != 0
    tags = {"grammar_ids": grammar_ids, "dependency_ids": dependency_ids}
    for name, tensor in {"attention_mask": is_real, "token_type_ids": token_type_ids, **tags}.items():
        if tensor is not None and (tensor.dim() != 2 or tensor.shape != input_ids.shape):
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, and input_ids {tuple(input_ids.shape)}.")
    length = input_ids.shape[1]
    position_ids = torch.arange(length, device=input_ids.device) if position_ids is None else position_ids
    slots = is_real.flatten().nonzero()[:, 0]
    ids = input_ids.flatten()[slots]
    tokens = Tokens(
        ids,
        None if grammar_ids is None else grammar_ids.flatten()[slots],
        None if dependency_ids is None else dependency_ids.flatten()[slots],
        torch.zeros_like(ids) if token_type_ids is None else token_type_ids.flatten()[slots],
        position_ids.expand_as(input_ids).flatten()[slots],
        torch.nn.functional.pad(is_real.sum(1).cumsum(0), (1, 0)).int(),
        length,
    )
    return tokens, slots


def to_padded(rows: Tensor, slots: Tensor, shape: torch.Size) -> Tensor:
    """(tokens, size) -> (batch, length, size), with zeros at the padding."""
    padded = rows.new_zeros(shape[0] * shape[1], rows.shape[-1])
    return padded.index_copy(0, slots, rows).view(shape[0], shape[1], -1)
