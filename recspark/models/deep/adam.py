"""Adam on a CPU (Kingma and Ba, 2015), with torch's defaults and its results.

Torch's own cannot update some rows of a table in place, and takes seconds to import and longer to call than to compute.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from recspark.models.kernels import kernel
from recspark.models.lanes import fetch
from recspark.models.ratings import Array

KEEP_MEAN, KEEP_SQUARE, FLOOR = 0.9, 0.999, 1e-8
ROWS_AHEAD = 4
"""A row is asked for this long before its turn, since a large table's rows are not in the cache."""


class Adam:
    """`decay` is the L2 penalty on every matrix."""

    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self.weights, self.decay, self.steps = weights, decay, [0] * len(weights)
        self.moments = [np.zeros((2, *weight.shape), np.float32) for weight in weights]
        """Each weight's mean gradient, and its mean squared gradient."""

    @staticmethod
    def suits(weight: Tensor) -> bool:
        return weight.is_cpu and weight.dtype == torch.float32 and weight.is_contiguous() and weight.dim() > 0

    def step(self, rate: float) -> None:
        for n, (weight, moments) in enumerate(zip(self.weights, self.moments, strict=True)):
            if (gradient := weight.grad) is None:
                continue
            weight.grad, self.steps[n] = None, self.steps[n] + 1
            scale = math.sqrt(1 - KEEP_SQUARE ** self.steps[n])
            size, decay = rate * scale / (1 - KEEP_MEAN ** self.steps[n]), self.decay if weight.dim() > 1 else 0
            numbers = np.array([size, FLOOR * scale, decay], np.float32)
            if gradient.is_sparse:
                rows, values = gradient._indices()[0].numpy(), gradient._values().contiguous().numpy()
                _update_rows(weight.detach().numpy(), *moments, rows, rows.argsort(kind="stable"), values, numbers)
            else:
                _update(weight.detach().view(-1).numpy(), *moments.reshape(2, -1), gradient.numpy().ravel(), numbers)


@kernel(error_model="numpy", fastmath={"contract"})
def _update(weights: Array, means: Array, squares: Array, gradient: Array, numbers: Array) -> None:
    size, floor, decay = numbers[0], numbers[1], numbers[2]
    for f in range(len(weights)):
        slope = gradient[f] + decay * weights[f]
        mean = np.float32(KEEP_MEAN) * means[f] + np.float32(1 - KEEP_MEAN) * slope
        square = np.float32(KEEP_SQUARE) * squares[f] + np.float32(1 - KEEP_SQUARE) * slope * slope
        means[f], squares[f] = mean, square
        weights[f] -= size * mean / (np.sqrt(square) + floor)


@kernel
def _update_rows(
    table: Array, means: Array, squares: Array, rows: Array, order: Array, gradients: Array, numbers: Array
) -> None:
    """`order` sorts `rows`, in which a row may come several times."""
    total = np.zeros(table.shape[1], np.float32)
    for n in range(len(order)):
        row, gradient = rows[order[n]], gradients[order[n]]
        ahead = rows[order[min(n + ROWS_AHEAD, len(order) - 1)]]
        fetch(table, ahead)
        fetch(means, ahead)
        fetch(squares, ahead)
        for f in range(len(total)):
            total[f] += gradient[f]
        if n + 1 == len(order) or rows[order[n + 1]] != row:
            _update(table[row], means[row], squares[row], total, numbers)
            total[:] = 0
