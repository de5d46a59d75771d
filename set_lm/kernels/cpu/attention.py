"""Fused attention over sequences of any lengths, with dropout, for CPUs.

The kernel works on one head of one sequence at a time, which fits in the cache and needs no attention mask. The
backward pass computes the attention weights again rather than storing them. Scores are laid out as (key, query), so a
SIMD vector holds 16 queries, and the softmax never has to sum across the lanes of a vector.
"""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from .launching import draw_seed, flat_array, kernel_threads
from .simd import LANES, dropout_factors, exp, fma, item, load, maximum, padded, scratch, splat, store

Settings = tuple[int, int, float, int, int]  # heads, head size, dropout rate, seed, threads


class CpuAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, cu_seqlens: Tensor, dropout: float) -> Tensor:
        tokens, _, heads, size = qkv.shape
        qkv, output = qkv.contiguous(), qkv.new_empty(tokens, heads * size)
        ctx.save_for_backward(qkv, cu_seqlens)
        ctx.settings = (heads, size, float(dropout), draw_seed() if dropout else 0, kernel_threads())
        _forward(flat_array(qkv), flat_array(output), cu_seqlens.numpy(), ctx.settings)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, None, None]:
        qkv, cu_seqlens = ctx.saved_tensors
        qkv_grad = torch.empty_like(qkv)
        _backward(
            flat_array(qkv),
            flat_array(output_grad.contiguous()),
            flat_array(qkv_grad),
            cu_seqlens.numpy(),
            ctx.settings,
        )
        return qkv_grad, None, None


@njit(inline="always")
def _store_rows(out: np.ndarray, at: int, step: int, first: Any, second: Any, third: Any, fourth: Any) -> None:
    store(out, at, LANES, first)
    store(out, at + step, LANES, second)
    store(out, at + 2 * step, LANES, third)
    store(out, at + 3 * step, LANES, fourth)


@njit(cache=True)
def _matmul(
    out: np.ndarray, a: np.ndarray, row_step: int, inner_step: int, b: np.ndarray, rows: int, inner: int, columns: int
) -> None:
    """out (rows, columns) = a (rows, inner) @ b (inner, columns), where `row_step` and `inner_step` are a's strides.

    `out` needs spare rows up to the next multiple of 8, which are overwritten with meaningless values.
    """
    for row in range(0, rows, 4):
        for column in range(0, columns - LANES, 2 * LANES):
            l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = splat(0.0)
            for k in range(inner):
                left, right = load(b, k * columns + column, LANES), load(b, k * columns + column + LANES, LANES)
                at = row * row_step + k * inner_step
                a0, a1, a2, a3 = (
                    item(a, at),
                    item(a, at + row_step),
                    item(a, at + 2 * row_step),
                    item(a, at + 3 * row_step),
                )
                l0, l1, l2, l3 = fma(a0, left, l0), fma(a1, left, l1), fma(a2, left, l2), fma(a3, left, l3)
                r0, r1, r2, r3 = fma(a0, right, r0), fma(a1, right, r1), fma(a2, right, r2), fma(a3, right, r3)
            _store_rows(out, row * columns + column, columns, l0, l1, l2, l3)
            _store_rows(out, row * columns + column + LANES, columns, r0, r1, r2, r3)
    if columns // LANES % 2:
        column = columns - LANES
        for row in range(0, rows, 8):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for k in range(inner):
                last, at = load(b, k * columns + column, LANES), row * row_step + k * inner_step
                s0, s1 = fma(item(a, at), last, s0), fma(item(a, at + row_step), last, s1)
                s2, s3 = fma(item(a, at + 2 * row_step), last, s2), fma(item(a, at + 3 * row_step), last, s3)
                s4, s5 = fma(item(a, at + 4 * row_step), last, s4), fma(item(a, at + 5 * row_step), last, s5)
                s6, s7 = fma(item(a, at + 6 * row_step), last, s6), fma(item(a, at + 7 * row_step), last, s7)
            _store_rows(out, row * columns + column, columns, s0, s1, s2, s3)
            _store_rows(out, (row + 4) * columns + column, columns, s4, s5, s6, s7)


@njit(cache=True)
def _read(head: np.ndarray, source: np.ndarray, at: int, step: int, length: int, size: int) -> None:
    """Copy one head of one sequence into float32 rows padded to whole vectors."""
    for i in range(length):
        for d in range(0, size, LANES):
            store(head, i * padded(size) + d, LANES, load(source, at + i * step + d, size - d))


@njit(cache=True)
def _write(head: np.ndarray, target: np.ndarray, at: int, step: int, length: int, size: int) -> None:
    for i in range(length):
        for d in range(0, size, LANES):
            store(target, at + i * step + d, size - d, load(head, i * padded(size) + d, LANES))


@njit(cache=True)
def _products(out: np.ndarray, a: np.ndarray, b: np.ndarray, spare: np.ndarray, length: int, size: int) -> None:
    """Set out[j, i] to the dot product of a[j] and b[i]. `spare` is overwritten with the transpose of `b`."""
    row, columns = padded(size), padded(length)
    for d in range(size):
        for i in range(length):
            spare[np.uint64(d * columns + i)] = item(b, i * row + d)
    _matmul(out, a, row, np.int64(1), spare, length, size, columns)


@njit(cache=True)
def _softmax(scores: np.ndarray, length: int, scale: float) -> None:
    columns = padded(length)
    for i in range(0, columns, LANES):
        top, total = splat(-np.inf), splat(0.0)
        for j in range(length):
            top = maximum(load(scores, j * columns + i, LANES), top)
        for j in range(length):
            weight = exp((load(scores, j * columns + i, LANES) - top) * scale)
            store(scores, j * columns + i, LANES, weight)
            total = total + weight
        share = splat(1.0) / total
        for j in range(length):
            store(scores, j * columns + i, LANES, load(scores, j * columns + i, LANES) * share)


@njit(cache=True)
def _attention_weights(
    weights: np.ndarray,
    qkv_head: tuple,
    spare: np.ndarray,
    qkv: np.ndarray,
    at: int,
    width: int,
    length: int,
    size: int,
) -> None:
    """Read one head's queries, keys and values into `qkv_head`, and write their softmax to `weights`."""
    for which in range(3):
        _read(qkv_head[which], qkv, at + which * width, 3 * width, length, size)
    _products(weights, qkv_head[1], qkv_head[0], spare, length, size)
    _softmax(weights, length, size**-0.5)


@njit(cache=True)
def _drop(weights: np.ndarray, length: int, rate: float, counter: int) -> None:
    for at in range(0, length * padded(length), LANES):
        store(weights, at, LANES, load(weights, at, LANES) * dropout_factors(counter + at, rate))


@njit(cache=True)
def _softmax_backward(grads: np.ndarray, weights: np.ndarray, length: int, scale: float) -> None:
    columns = padded(length)
    for i in range(0, columns, LANES):
        mean = splat(0.0)
        for at in range(i, length * columns, columns):
            mean = fma(load(weights, at, LANES), load(grads, at, LANES), mean)
        for at in range(i, length * columns, columns):
            store(grads, at, LANES, (load(grads, at, LANES) - mean) * load(weights, at, LANES) * scale)


@njit(cache=True)
def _longest(cu_seqlens: np.ndarray) -> int:
    longest = 1
    for sequence in range(len(cu_seqlens) - 1):
        longest = max(longest, cu_seqlens[sequence + 1] - cu_seqlens[sequence])
    return padded(longest)


@njit(cache=True, inline="always")
def _thread_of(sequence: int, head: int, heads: int, threads: int) -> int:
    """The thread that computes this head. Each gets neighbouring heads, so that threads share few cache lines."""
    return (head * threads // heads + sequence) % threads


@njit(cache=True, parallel=True, nogil=True)
def _forward(qkv: np.ndarray, output: np.ndarray, cu_seqlens: np.ndarray, settings: Settings) -> None:
    for thread in prange(settings[-1]):
        _forward_on_thread(np.int64(thread), qkv, output, cu_seqlens, settings)


@njit(cache=True)
def _forward_on_thread(
    thread: int, qkv: np.ndarray, output: np.ndarray, cu_seqlens: np.ndarray, settings: Settings
) -> None:
    heads, size, rate, seed, threads = settings
    width, longest = heads * size, _longest(cu_seqlens)
    q, k, v, spare = scratch(4, longest * padded(size))
    (weights,) = scratch(1, longest * longest)
    for job in range((len(cu_seqlens) - 1) * heads):
        sequence, head = divmod(job, heads)
        if _thread_of(sequence, head, heads, threads) != thread:
            continue
        start, length = np.int64(cu_seqlens[sequence]), np.int64(cu_seqlens[sequence + 1] - cu_seqlens[sequence])
        _attention_weights(weights, (q, k, v), spare, qkv, 3 * start * width + head * size, width, length, size)
        if rate:
            _drop(weights, length, rate, seed + job * longest * longest)
        _matmul(spare, weights, np.int64(1), padded(length), v, length, length, padded(size))
        _write(spare, output, start * width + head * size, width, length, size)


@njit(cache=True, parallel=True, nogil=True)
def _backward(
    qkv: np.ndarray, output_grad: np.ndarray, qkv_grad: np.ndarray, cu_seqlens: np.ndarray, settings: Settings
) -> None:
    for thread in prange(settings[-1]):
        _backward_on_thread(np.int64(thread), qkv, output_grad, qkv_grad, cu_seqlens, settings)


@njit(cache=True)
def _backward_on_thread(
    thread: int,
    qkv: np.ndarray,
    output_grad: np.ndarray,
    qkv_grad: np.ndarray,
    cu_seqlens: np.ndarray,
    settings: Settings,
) -> None:
    heads, size, rate, seed, threads = settings
    width, longest, row = heads * size, _longest(cu_seqlens), padded(size)
    q, k, v, out_grad, spare = scratch(5, longest * row)
    weights, grads = scratch(2, longest * longest)
    for job in range((len(cu_seqlens) - 1) * heads):
        sequence, head = divmod(job, heads)
        if _thread_of(sequence, head, heads, threads) != thread:
            continue
        start, length = np.int64(cu_seqlens[sequence]), np.int64(cu_seqlens[sequence + 1] - cu_seqlens[sequence])
        at, columns = 3 * start * width + head * size, padded(length)
        _attention_weights(weights, (q, k, v), spare, qkv, at, width, length, size)
        _read(out_grad, output_grad, start * width + head * size, width, length, size)
        _products(grads, v, out_grad, spare, length, size)
        if rate:
            _drop(grads, length, rate, seed + job * longest * longest)
        _softmax_backward(grads, weights, length, size**-0.5)
        if rate:
            _drop(weights, length, rate, seed + job * longest * longest)
        # The gradients of the queries, the keys and the values. Only the first sums over keys.
        for which, (left, right) in enumerate(((grads, k), (grads, q), (weights, out_grad))):
            row_step, inner_step = (columns, 1) if which else (1, columns)
            _matmul(spare, left, row_step, inner_step, right, length, length, row)
            _write(spare, qkv_grad, at + which * width, 3 * width, length, size)
