"""A packed batch: the tokens of all its sequences are concatenated, without padding."""

from typing import NamedTuple

import torch
from torch import Tensor

IGNORED = -100  # the label of a token or sequence that takes no part in the loss, as in torch and transformers


class Padding(NamedTuple):
    """Converts between packed tokens and a padded batch of the shape (sequences, length)."""

    is_real: Tensor  # (sequences, length): false at the padding
    slots: Tensor  # (tokens,): each token's index in the flattened batch

    def add(self, rows: Tensor) -> Tensor:
        """(tokens, ...) -> (sequences, length, ...), with zeros at the padding.

        We scatter rather than gather. A gather would fill the padding from one row, and the backward pass would then
        add thousands of gradients into that row, which CUDA does one after another (pytorch#41162).
        """
        sequences, length = self.is_real.shape
        padded = rows.new_zeros(sequences * length, *rows.shape[1:]).index_copy(0, self.slots, rows)
        return padded.view(sequences, length, *rows.shape[1:])

    def remove(self, padded: Tensor) -> Tensor:
        """(sequences, length, ...) -> (tokens, ...)"""
        return padded.flatten(0, 1).index_select(0, self.slots)

    @classmethod
    def on_the_right(cls, cu_seqlens: Tensor, length: int, tokens: int) -> "Padding":
        """Pad each sequence on the right to `length`. This avoids `nonzero`, which makes the CPU wait for a GPU."""
        rows = cu_seqlens[:-1, None] + torch.arange(length, device=cu_seqlens.device)
        is_real = rows < cu_seqlens[1:, None]
        rows = rows.where(is_real, tokens).flatten()  # the padding points at one extra slot, which is dropped below
        slots = rows.new_zeros(tokens + 1).scatter(0, rows, torch.arange(rows.shape[0], device=rows.device))
        return cls(is_real, slots[:-1])


class Tokens(NamedTuple):
    ids: Tensor  # (tokens,), as are the next four fields
    grammar: Tensor | None
    dependencies: Tensor | None
    segments: Tensor
    positions: Tensor
    cu_seqlens: Tensor  # (sequences + 1,) int32: where each sequence starts, followed by the number of tokens
    max_seqlen: int  # at least the length of the longest sequence
    padding: Padding | None = None  # the layout of the padded batch that the tokens came from, if there was one
    embeddings: Tensor | None = None  # (tokens, width): `inputs_embeds`, which replaces the word embeddings of `ids`

    @property
    def cls_indices(self) -> Tensor:
        """The index of each sequence's first token, its [CLS]."""
        return self.cu_seqlens[:-1].long().clamp(max=self.ids.shape[0] - 1)

    def means(self, rows: Tensor) -> Tensor:
        """The mean over each sequence's tokens: (tokens, width) -> (sequences, width). An empty sequence gives zeros.

        We avoid `index_add`, because a GPU adds in an order that changes from run to run.
        """
        starts, ends = self.cu_seqlens[:-1, None], self.cu_seqlens[1:, None]
        shares = 1 / (ends - starts).clamp(min=1).to(rows.dtype)
        if self.padding is not None:
            return (self.padding.add(rows) * shares[:, None]).sum(1)
        # Padding a micro-batch to its longest sequence could take many times the memory of this matrix.
        indices = torch.arange(rows.shape[0], device=rows.device)
        return (((starts <= indices) & (indices < ends)) * shares) @ rows

    def layout(self) -> Padding:
        """How to pad these tokens: as the caller's batch was padded, or else on the right."""
        return self.padding or Padding.on_the_right(self.cu_seqlens, self.max_seqlen, self.ids.shape[0])


def unpad(
    input_ids: Tensor | None,
    attention_mask: Tensor | None,
    token_type_ids: Tensor | None,
    position_ids: Tensor | None,
    grammar_ids: Tensor | None,
    dependency_ids: Tensor | None,
    inputs_embeds: Tensor | None,
) -> Tokens:
    """Pack a padded batch. The arguments are those of a transformers model's `forward`."""
    if input_ids is None and inputs_embeds is not None:
        input_ids = inputs_embeds.new_full(inputs_embeds.shape[:2], -1, dtype=torch.long)  # equal to no token's id
    elif input_ids is None or inputs_embeds is not None:
        raise ValueError("Pass exactly one of input_ids and inputs_embeds.")
    is_real = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask != 0
    tags = {"grammar_ids": grammar_ids, "dependency_ids": dependency_ids}
    for name, tensor in {"attention_mask": is_real, "token_type_ids": token_type_ids, **tags}.items():
        if tensor is not None and (tensor.dim() != 2 or tensor.shape != input_ids.shape):
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but the input has {tuple(input_ids.shape)}.")
    length = input_ids.shape[1]
    position_ids = torch.arange(length, device=input_ids.device) if position_ids is None else position_ids
    padding = Padding(is_real, is_real.flatten().nonzero()[:, 0])
    ids = padding.remove(input_ids)
    return Tokens(
        ids,
        None if grammar_ids is None else padding.remove(grammar_ids),
        None if dependency_ids is None else padding.remove(dependency_ids),
        torch.zeros_like(ids) if token_type_ids is None else padding.remove(token_type_ids),
        padding.remove(position_ids.expand_as(input_ids)),
        torch.nn.functional.pad(is_real.sum(1).cumsum(0), (1, 0)).int(),
        length,
        padding,
        None if inputs_embeds is None else padding.remove(inputs_embeds),
    )
