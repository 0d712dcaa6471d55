"""The update of the weights, at a cost that follows the batch, however many users and items there are."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recspark.models.deep.network import Network
from recspark.models.kernels import kernel
from recspark.models.lanes import fetch
from recspark.models.ratings import Array

OPTIMIZERS = {
    "adam": lambda groups: torch.optim.Adam(groups, fused=True),
    "adamw": lambda groups: torch.optim.AdamW(groups, fused=True),
    "sgd": lambda groups: torch.optim.SGD(groups, momentum=0.9, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}
ROWS_AHEAD = 4
"""A row is asked for this long before its turn, since a large table's rows are not in the cache."""


class Optimizer:
    """A torch optimiser that updates a large table only in the rows that have a gradient."""

    def __init__(self, network: Network, update_rule: str, batch_size: int) -> None:
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        matrices = {"params": [weight for weight in weights if weight.dim() > 1]}
        others = {"params": [weight for weight in weights if weight.dim() <= 1], "weight_decay": 0}
        decay = {"weight_decay": network.weight_decay} if network.weight_decay else {}
        self.inner = OPTIMIZERS[update_rule]([matrices | decay, others])

        tables = network.tables()
        for table in tables:
            table.sparse = len(table.weight) > network.large_table * batch_size
        large = [table.weight for table in tables if table.sparse and table.weight.requires_grad]
        has_kernel = update_rule == "adam" and all(table.is_cpu and table.dtype == torch.float32 for table in large)
        self.in_place = [RowAdam(table) for table in large] if has_kernel else []
        self.swapped = [] if has_kernel else large
        if self.swapped:  # a step that moves nothing, to have the optimiser make its state at full size
            for weight in weights:
                weight.grad = torch.zeros_like(weight)
            self.set_rate(0)
            self.inner.step()
            self.inner.zero_grad()

    def set_rate(self, rate: float) -> None:
        for group in self.inner.param_groups:
            group["lr"] = rate

    def step(self) -> None:
        """For the step, a large table without a kernel and its state are swapped for just the rows in use."""
        for adam in self.in_place:
            adam.step(self.inner.param_groups[0])
        swapped = []
        for table in self.swapped:
            if table.grad is not None and table.grad.is_sparse:
                gradient, table.grad = table.grad.coalesce(), None
                rows = gradient.indices()[0]
                for tensor in [table, *(s for s in self.inner.state[table].values() if s.shape == table.shape)]:
                    swapped.append((tensor, tensor.data, rows))
                    tensor.data = tensor.data.index_select(0, rows)
                table.grad = gradient.values()
        self.inner.step()
        self.inner.zero_grad()
        for tensor, whole, rows in swapped:
            tensor.data = whole.index_copy_(0, rows, tensor.data)


class RowAdam:
    """Adam for a large table on a CPU, where copying its rows out and back would take longer than all else."""

    def __init__(self, table: Tensor) -> None:
        self.table, self.steps = table, 0
        self.moments = np.zeros((len(table), 2 * table.shape[1]), np.float32)
        """A row's mean gradient, and then its mean squared gradient."""

    def step(self, settings: dict[str, Any]) -> None:
        """It takes a sparse gradient away. A dense one is left to the torch optimiser."""
        gradient = self.table.grad
        if gradient is None or not gradient.is_sparse:
            return
        self.table.grad, self.steps = None, self.steps + 1
        first, second = settings["betas"]
        scale = math.sqrt(1 - second**self.steps)
        rate, floor = settings["lr"] * scale / (1 - first**self.steps), settings["eps"] * scale
        rows, values = gradient._indices()[0].numpy(), gradient._values().contiguous().numpy()
        numbers = np.array([rate, first, second, floor, settings["weight_decay"]], np.float32)
        _adam(self.table.detach().numpy(), self.moments, rows, rows.argsort(kind="stable"), values, numbers)


@kernel(error_model="numpy")
def _adam(table: Array, moments: Array, rows: Array, order: Array, gradients: Array, numbers: Array) -> None:
    """`order` sorts `rows`, in which a row may come several times."""
    rate, first, second, floor, decay = numbers
    width, one = table.shape[1], np.float32(1)
    total = np.zeros(width, np.float32)
    for n in range(len(order)):
        row, gradient = rows[order[n]], gradients[order[n]]
        ahead = rows[order[min(n + ROWS_AHEAD, len(order) - 1)]]
        fetch(table, ahead)
        fetch(moments, ahead)
        for f in range(width):
            total[f] += gradient[f]
        if n + 1 < len(order) and rows[order[n + 1]] == row:
            continue
        weights, means, squares = table[row], moments[row, :width], moments[row, width:]
        for f in range(width):
            slope = total[f] + decay * weights[f]
            means[f] = first * means[f] + (one - first) * slope
            squares[f] = second * squares[f] + (one - second) * slope * slope
            weights[f] -= rate * means[f] / (np.sqrt(squares[f]) + floor)
            total[f] = 0
