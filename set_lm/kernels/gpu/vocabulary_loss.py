# mypy: disable-error-code="no-untyped-def,name-defined"
"""`vocabulary_loss` on a GPU. The logits are written once, and then overwritten in place by their gradients."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_TILING = {"BLOCK": 8192, "num_warps": 16}


def gpu_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    smoothed, plain = _loss_and_gradients(hidden, weight, bias, targets, smoothing)[0]
    return smoothed, plain.detach()


@torch.library.custom_op("set_lm::vocabulary_loss", mutates_args=())
def _loss_and_gradients(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The losses with and without smoothing, and the smoothed one's gradients for `hidden` and for [weight, bias]."""
    (rows, width), size = hidden.shape, weight.shape[0]
    # The bias becomes one more column of the weights, and meets a column of ones in the inputs. Both are padded
    # further, since tensor cores need sizes that are multiples of 8.
    table = hidden.new_zeros(-(-size // 64) * 64, width // 8 * 8 + 8)
    table[:size, :width], table[:size, width] = weight, bias
    inputs = torch.nn.functional.pad(hidden, (0, table.shape[1] - width), value=1)
    logits, losses = inputs @ table.T, hidden.new_empty(2, rows, dtype=torch.float32)
    with torch.cuda.device_of(hidden):
        _logits_to_gradients[(rows,)](logits, targets.contiguous(), losses, size, len(table), smoothing, **_TILING)
    return losses.sum(1), logits @ table[:, :width], (logits.T @ inputs)[:size, : width + 1].contiguous()


@_loss_and_gradients.register_fake
def _outputs(hidden: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    table_grad = hidden.new_empty(weight.shape[0], weight.shape[1] + 1)
    return hidden.new_empty(2, dtype=torch.float32), hidden.new_empty(hidden.shape), table_grad


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*output[1:])
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, scales: Tensor, *_: Any) -> Any:
    (hidden_grad, table_grad), scale = ctx.saved_tensors, scales[:1]
    return hidden_grad * scale, table_grad[:, :-1] * scale, table_grad[:, -1] * scale, None, None


_loss_and_gradients.register_autograd(_gradients, setup_context=_save)


@triton.jit
def _logits_to_gradients(
    logits, targets, losses, SIZE: tl.constexpr, PADDED: tl.constexpr, SMOOTHING: tl.constexpr, BLOCK: tl.constexpr
):
    """Each program handles one row. A negative target has no loss, and a target beyond the vocabulary gives NaN."""
    row = tl.program_id(0)
    logits += row.to(tl.int64) * PADDED
    target = tl.load(targets + row).to(tl.int32)
    at_target = tl.load(logits + target, (target >= 0) & (target < SIZE), float("nan")).to(tl.float32)
    top, total, plain_sum = float("-inf"), 0.0, 0.0
    for first in range(0, PADDED, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        values = tl.load(logits + columns, columns < PADDED, 0.0).to(tl.float32)
        if SMOOTHING > 0:
            plain_sum += tl.sum(values)  # the padding's logits are zero
        values = tl.where(columns < SIZE, values, float("-inf"))
        new_top = tl.maximum(top, tl.max(values))
        top, total = new_top, total * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top))
    norm = top + tl.log(total)
    smoothed = norm - (1 - SMOOTHING) * at_target - SMOOTHING / SIZE * plain_sum
    tl.store(losses + row, tl.where(target >= 0, smoothed, 0.0))
    tl.store(losses + tl.num_programs(0) + row, tl.where(target >= 0, norm - at_target, 0.0))
    tl.debug_barrier()  # every thread has read the target's logit
    for first in range(0, PADDED, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        values = tl.load(logits + columns, columns < PADDED, 0.0).to(tl.float32)
        grad = tl.exp(values - norm) - SMOOTHING / SIZE - tl.where(columns == target, 1 - SMOOTHING, 0.0)
        tl.store(logits + columns, tl.where((columns < SIZE) & (target >= 0), grad, 0.0), columns < PADDED)
