"""CPU versions of the kernels that exist only for GPUs, with the same inputs and outputs.

Our Triton kernels are among them, because their interpreter is too slow for whole runs. `test_kernels.py` runs the
real ones.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch.nn import functional

from set_lm.kernels.cpu.attention import CpuAttention

aten = torch.ops.aten
_cpu_attention = functional.scaled_dot_product_attention  # before it is replaced
_THREAD = ThreadPoolExecutor(1)  # autograd is switched off inside an operator, but only for the thread that calls it


@contextmanager
def _seeded(seed):
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(int(seed))
        yield


def _gradients(function, inputs, upstream):
    def work():
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        return torch.autograd.grad(function(*leaves), leaves, upstream)

    return _THREAD.submit(work).result()


def _flat_attention(qkv, cu_seqlens, rate, seed):
    with _seeded(seed):
        return CpuAttention.apply(qkv.float(), cu_seqlens, rate).to(qkv.dtype)


def _flash_forward(queries, keys, values, cu_seqlens, _, longest, __, rate, *flags):
    assert queries.dtype in (torch.float16, torch.bfloat16) and cu_seqlens.dtype == torch.int32
    assert cu_seqlens.diff().max() <= longest
    seed = torch.randint(2**31, (2,))
    context = _flat_attention(torch.stack([queries, keys, values], 1), cu_seqlens, rate, seed[0]).view(queries.shape)
    return context, torch.empty(queries.shape[1], len(queries)), seed, torch.empty(()), torch.empty(0)


def _flash_backward(
    upstream, queries, keys, values, context, norms, cu_seqlens, _, __, ___, rate, causal, seed, *_4, **_5
):
    def attention(*parts):
        return _flat_attention(torch.stack(parts, 1), cu_seqlens, rate, seed[0]).view(queries.shape)

    return _gradients(attention, (queries, keys, values), upstream)


def _masked_attention(queries, keys, values, bias, rate, seed):
    with _seeded(seed):
        parts = (part.float() for part in (queries, keys, values, bias))
        return _cpu_attention(*parts, dropout_p=rate).to(queries.dtype)


def _efficient_forward(queries, keys, values, bias, with_norms, rate=0.0):
    seed = torch.randint(2**31, ())
    context = _masked_attention(queries, keys, values, bias, rate, seed)
    return context.transpose(1, 2).contiguous().transpose(1, 2), torch.empty(queries.shape[:3]), seed, seed.clone()


def _efficient_backward(upstream, queries, keys, values, bias, context, norms, seed, offset, rate, *flags, **options):
    grads = _gradients(lambda *parts: _masked_attention(*parts, bias, rate, seed), (queries, keys, values), upstream)
    return *grads, None


def scaled_dot_product_attention(queries, keys, values, mask, dropout):
    """What torch chooses on a GPU when there is a mask: the memory-efficient kernel."""
    bias = torch.zeros_like(mask, dtype=queries.dtype).masked_fill(~mask, -torch.inf)
    bias = bias.expand(*queries.shape[:3], keys.shape[2])
    return aten._scaled_dot_product_efficient_attention(queries, keys, values, bias, True, dropout)[0]


def launch_attention(kernel, qkv, cu_seqlens, rate, seed, context, norms, upstream=None, grad=None):
    """For `attention_gpu._launch`."""
    if upstream is None:
        context.copy_(_flat_attention(qkv, cu_seqlens, rate, seed[0]))
    else:
        grad.copy_(_gradients(lambda part: _flat_attention(part, cu_seqlens, rate, seed[0]), [qkv], upstream)[0])


class LogitsToGradients:
    """For `vocabulary_loss_gpu._logits_to_gradients`."""

    def __getitem__(self, grid):
        return self._run

    def _run(self, logits, targets, losses, size, padded_size, smoothing, **tiling):
        def row_losses(values, smoothing=smoothing):
            return functional.cross_entropy(
                values[:, :size].float(), targets, reduction="none", label_smoothing=smoothing
            )

        losses.copy_(torch.stack([row_losses(logits), row_losses(logits, 0.0)]))
        logits.copy_(_gradients(row_losses, [logits], torch.ones(len(logits)))[0])


def _layer_norm(hidden, shape, weight, bias, eps):
    assert weight is None or hidden.dtype == weight.dtype, "Unlike the CPU's kernel, CUDA's takes only one type."
    return aten.native_layer_norm(hidden, shape, weight, bias, eps)


def _log_softmax(logits, dim, to_float):
    return aten._log_softmax(logits.float() if to_float else logits, dim, False)


def _log_softmax_backward(upstream, output, dim, dtype):
    return aten._log_softmax_backward_data(upstream, output, dim, upstream.dtype).to(dtype)


def _matmul(operator):
    """Most processors emulate float16, and older ones bfloat16, far more slowly than they compute in float32."""

    def run(*parts, **factors):
        assert len({part.dtype for part in parts}) == 1, f"{operator} got {[part.dtype for part in parts]}"
        return operator(*(part.float() for part in parts), **factors).to(parts[0].dtype)

    return run


STAND_INS = {
    **{operator: _matmul(operator) for operator in (aten.mm.default, aten.addmm.default)},
    aten._log_softmax.default: _log_softmax,
    aten._log_softmax_backward_data.default: _log_softmax_backward,
    aten._flash_attention_forward.default: _flash_forward,
    aten._flash_attention_backward.default: _flash_backward,
    aten._scaled_dot_product_efficient_attention.default: _efficient_forward,
    aten._scaled_dot_product_efficient_attention_backward.default: _efficient_backward,
    aten.native_layer_norm.default: _layer_norm,
}
