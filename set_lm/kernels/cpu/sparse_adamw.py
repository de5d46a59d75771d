"""AdamW for an embedding table whose gradient is sparse. The result is that of the dense update."""

import numpy as np
from numba import njit, prange
from torch import Tensor

from .launching import kernel_threads


def sparse_adamw(table: Tensor, moments: tuple[Tensor, Tensor], is_live: Tensor, step: int, **settings: float) -> None:
    """`is_live` marks the rows that have ever had a gradient. The others have no moments, and so only decay."""
    assert table.grad is not None
    grad, slots = table.grad.coalesce(), np.full(len(table), -1)
    rows = grad.indices()[0]
    is_live[rows], slots[rows.numpy()] = True, np.arange(len(rows))
    rate, beta1, beta2 = settings["lr"], settings["beta1"], settings["beta2"]
    factors = (1 - rate * settings["weight_decay"], rate / (1 - beta1**step), (1 - beta2**step) ** -0.5)
    constants = np.array([*factors, 1 - beta1, beta2, 1 - beta2, settings["eps"]], np.float32)
    kernel_threads()
    _update(*(one.detach().numpy() for one in (table, *moments, is_live, grad.values())), slots, constants)


@njit(cache=True, parallel=True, nogil=True, error_model="numpy")
def _update(
    table: np.ndarray,
    averages: np.ndarray,
    squares: np.ndarray,
    is_live: np.ndarray,
    grads: np.ndarray,
    slots: np.ndarray,
    constants: np.ndarray,
) -> None:
    decay, rate, correction, new_in_average, old_in_square, new_in_square, epsilon = constants
    no_grad = np.zeros(table.shape[1], np.float32)
    for row in prange(len(table)):
        weights, average, square = table[row], averages[row], squares[row]
        if not is_live[row]:
            for i in range(len(weights)):
                weights[i] *= decay
            continue
        grad = grads[slots[row]] if slots[row] >= 0 else no_grad
        for i in range(len(weights)):
            average[i] += new_in_average * (grad[i] - average[i])
            square[i] = old_in_square * square[i] + new_in_square * grad[i] * grad[i]
            weights[i] = decay * weights[i] - rate * average[i] / (np.sqrt(square[i]) * correction + epsilon)
