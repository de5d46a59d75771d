# mypy: disable-error-code="no-untyped-def,name-defined"
"""Fused attention in Triton, for short sequences, on which FlashAttention's tiles of 128 would be mostly padding.

Each program computes one head of one sequence. Backward computes the weights again rather than storing them, and uses
no atomic additions, so its results are reproducible.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_BUSY_PROGRAMS = 2048  # about this many programs keep a GPU busy, so a small batch splits each head among several
_TILING = {"BLOCK": 32, "num_stages": 1}


def gpu_attention(qkv: Tensor, cu_seqlens: Tensor, dropout: float) -> Tensor:
    seed = torch.randint(2**31, (1,), device=qkv.device) if dropout else cu_seqlens  # a tensor, so each replay differs
    return _attend(qkv.contiguous(), cu_seqlens, seed, dropout)[0]


def _launch(kernel: Any, qkv: Tensor, cu_seqlens: Tensor, dropout: float, *tensors: Tensor) -> None:
    heads, size, sequences = qkv.shape[2], qkv.shape[3], cu_seqlens.shape[0] - 1
    grid = (sequences * heads, min(-(-_BUSY_PROGRAMS // (sequences * heads)), 8))
    constants = {"HEADS": heads, "SIZE": size, "PADDED": max(triton.next_power_of_2(size), 16), "RATE": dropout}
    with torch.cuda.device_of(qkv):
        kernel[grid](qkv, cu_seqlens, *tensors, **constants, **_TILING, num_warps=2 if size <= 32 else 4)


def _outputs(qkv: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    """Empty tensors for the attention's output, and for `norms`: the base-2 logarithm of each softmax's denominator."""
    tokens, _, heads, size = qkv.shape
    return qkv.new_empty(tokens, heads * size), qkv.new_empty(tokens, heads, dtype=torch.float32)


@torch.library.custom_op("set_lm::attention", mutates_args=())
def _attend(qkv: Tensor, cu_seqlens: Tensor, seed: Tensor, dropout: float) -> tuple[Tensor, Tensor]:
    context, norms = _outputs(qkv)
    _launch(_forward, qkv, cu_seqlens, dropout, seed, context, norms)
    return context, norms


@torch.library.custom_op("set_lm::attention_backward", mutates_args=())
def _attend_backward(
    qkv: Tensor, cu_seqlens: Tensor, seed: Tensor, context: Tensor, norms: Tensor, upstream: Tensor, dropout: float
) -> Tensor:
    grad = torch.empty_like(qkv)
    _launch(_backward, qkv, cu_seqlens, dropout, seed, context, norms, upstream.contiguous(), grad)
    return grad


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.dropout = inputs[3]
    ctx.save_for_backward(*inputs[:3], *output)
    ctx.set_materialize_grads(False)


def _gradient(ctx: Any, upstream: Tensor, _: Any) -> Any:
    return _attend_backward(*ctx.saved_tensors, upstream, ctx.dropout), None, None, None


_attend.register_fake(_outputs)
_attend.register_autograd(_gradient, setup_context=_save)
_attend_backward.register_fake(lambda qkv, *_: torch.empty_like(qkv))


@triton.jit
def _sequence(cu_seqlens, HEADS: tl.constexpr):
    """This program's first token, its sequence's length, and its head."""
    sequence = tl.program_id(0) // HEADS
    start = tl.load(cu_seqlens + sequence)
    return start.to(tl.int64), tl.load(cu_seqlens + sequence + 1) - start, tl.program_id(0) % HEADS


@triton.jit
def _load(base, rows, length, STRIDE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    dims = tl.arange(0, PADDED)[None, :]
    return tl.load(base + rows[:, None] * STRIDE + dims, (rows[:, None] < length) & (dims < SIZE), 0.0)


@triton.jit
def _store(base, rows, length, STRIDE: tl.constexpr, SIZE: tl.constexpr, tile):
    dims = tl.arange(0, tile.shape[1])[None, :]
    tl.store(base + rows[:, None] * STRIDE + dims, tile, (rows[:, None] < length) & (dims < SIZE))


@triton.jit
def _mix(bits):
    """Chris Wellons's lowbias32 hash."""
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return bits ^ (bits >> 16)


@triton.jit
def _dropped(weights, seed, queries, keys, RATE: tl.constexpr):
    """Apply dropout. `queries` and `keys` are positions in the sequence, and broadcast to the shape of `weights`."""
    if RATE > 0:
        key = _mix(tl.load(seed).to(tl.uint32) + tl.program_id(0).to(tl.uint32))
        bits = _mix(_mix(key + queries.to(tl.uint32)) + keys.to(tl.uint32))
        weights = tl.where((bits >> 8).to(tl.int32) >= int(RATE * 2**24), weights * (1 / (1 - RATE)), 0.0)
    return weights


@triton.jit
def _forward(
    qkv, cu_seqlens, seed, context, norms,
    HEADS: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr, RATE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    WIDTH: tl.constexpr = HEADS * SIZE
    SCALE: tl.constexpr = 1.4426950408889634 / SIZE**0.5  # in base 2
    start, length, head = _sequence(cu_seqlens, HEADS)
    qkv += start * 3 * WIDTH + head * SIZE
    for first_query in range(tl.program_id(1) * BLOCK, length, tl.num_programs(1) * BLOCK):
        rows = first_query + tl.arange(0, BLOCK)
        queries = _load(qkv, rows, length, 3 * WIDTH, SIZE, PADDED)
        top, total = tl.full((BLOCK,), float("-inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
        mixed = tl.zeros((BLOCK, PADDED), tl.float32)
        for first_key in range(0, length, BLOCK):
            columns = first_key + tl.arange(0, BLOCK)
            keys = _load(qkv + WIDTH, columns, length, 3 * WIDTH, SIZE, PADDED)
            values = _load(qkv + 2 * WIDTH, columns, length, 3 * WIDTH, SIZE, PADDED)
            scores = tl.where(columns[None, :] < length, tl.dot(queries, tl.trans(keys)) * SCALE, float("-inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            weights, rescale = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
            top, total = new_top, total * rescale + tl.sum(weights, 1)
            weights = _dropped(weights, seed, rows[:, None], columns[None, :], RATE)
            mixed = tl.dot(weights.to(values.dtype), values, mixed * rescale[:, None])
        _store(context + start * WIDTH + head * SIZE, rows, length, WIDTH, SIZE, mixed / total[:, None])
        tl.store(norms + (start + rows) * HEADS + head, top + tl.log2(total), rows < length)


@triton.jit
def _query_block(
    qkv, context, upstream, norms, rows, length, HEADS: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr
):
    """Load a block's queries, the gradient of their output, its dot product with that output, and their `norms`."""
    incoming = _load(upstream, rows, length, HEADS * SIZE, SIZE, PADDED)
    outputs = _load(context, rows, length, HEADS * SIZE, SIZE, PADDED)
    mean = tl.sum(incoming.to(tl.float32) * outputs.to(tl.float32), 1)
    queries = _load(qkv, rows, length, 3 * HEADS * SIZE, SIZE, PADDED)
    return queries, incoming, mean, tl.load(norms + rows * HEADS, rows < length, 0.0)


@triton.jit
def _backward(
    qkv, cu_seqlens, seed, context, norms, upstream, grad,
    HEADS: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr, RATE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    WIDTH: tl.constexpr = HEADS * SIZE
    SCALE: tl.constexpr = 1.4426950408889634 / SIZE**0.5
    start, length, head = _sequence(cu_seqlens, HEADS)
    qkv, grad = qkv + start * 3 * WIDTH + head * SIZE, grad + start * 3 * WIDTH + head * SIZE
    context, upstream = context + start * WIDTH + head * SIZE, upstream + start * WIDTH + head * SIZE
    norms += start * HEADS + head
    for first_own in range(tl.program_id(1) * BLOCK, length, tl.num_programs(1) * BLOCK):
        own = first_own + tl.arange(0, BLOCK)
        # This block as keys and values, against all queries.
        keys = _load(qkv + WIDTH, own, length, 3 * WIDTH, SIZE, PADDED)
        values = _load(qkv + 2 * WIDTH, own, length, 3 * WIDTH, SIZE, PADDED)
        key_grad, value_grad = tl.zeros((BLOCK, PADDED), tl.float32), tl.zeros((BLOCK, PADDED), tl.float32)
        for first in range(0, length, BLOCK):
            rows = first + tl.arange(0, BLOCK)
            queries, incoming, mean, norm = _query_block(
                qkv, context, upstream, norms, rows, length, HEADS, SIZE, PADDED
            )
            weights = tl.exp2(tl.dot(keys, tl.trans(queries)) * SCALE - norm[None, :])
            kept = _dropped(weights, seed, rows[None, :], own[:, None], RATE)
            score_grad = kept * tl.dot(values, tl.trans(incoming)) - weights * mean[None, :]
            value_grad = tl.dot(kept.to(keys.dtype), incoming, value_grad)
            key_grad = tl.dot(score_grad.to(keys.dtype), queries, key_grad)
        _store(grad + WIDTH, own, length, 3 * WIDTH, SIZE, key_grad * SIZE**-0.5)
        _store(grad + 2 * WIDTH, own, length, 3 * WIDTH, SIZE, value_grad)
        # This block as queries, against all keys.
        queries, incoming, mean, norm = _query_block(qkv, context, upstream, norms, own, length, HEADS, SIZE, PADDED)
        query_grad = tl.zeros((BLOCK, PADDED), tl.float32)
        for first in range(0, length, BLOCK):
            columns = first + tl.arange(0, BLOCK)
            keys = _load(qkv + WIDTH, columns, length, 3 * WIDTH, SIZE, PADDED)
            values = _load(qkv + 2 * WIDTH, columns, length, 3 * WIDTH, SIZE, PADDED)
            weights = tl.exp2(tl.dot(queries, tl.trans(keys)) * SCALE - norm[:, None])
            weights = tl.where(columns[None, :] < length, weights, 0.0)
            kept = _dropped(weights, seed, own[:, None], columns[None, :], RATE)
            score_grad = kept * tl.dot(incoming, tl.trans(values)) - weights * mean[:, None]
            query_grad = tl.dot(score_grad.to(keys.dtype), keys, query_grad)
        _store(grad, own, length, 3 * WIDTH, SIZE, query_grad * SIZE**-0.5)
