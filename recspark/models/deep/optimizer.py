"""The update of the weights, at a cost that follows the batch, however many users and items there are."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from recspark.models.deep.adam import Adam
from recspark.models.deep.network import Network

OPTIMIZERS = {
    "adam": lambda groups: torch.optim.Adam(groups, fused=True),
    "adamw": lambda groups: torch.optim.AdamW(groups, fused=True),
    "sgd": lambda groups: torch.optim.SGD(groups, momentum=0.9, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}


class Optimizer(Protocol):
    def step(self, rate: float) -> None:
        """Use the gradients up. Where one is sparse, only its rows are updated and decayed."""


def optimizer_for(network: Network, update_rule: str, batch_size: int) -> Optimizer:
    """From here on, the network's large tables have sparse gradients."""
    tables, weights = network.tables(), [weight for weight in network.parameters() if weight.requires_grad]
    for table in tables:
        table.sparse = len(table.weight) > network.large_table * batch_size
    if update_rule == "adam" and all(map(Adam.suits, weights)):
        return Adam(weights, network.weight_decay)
    large = [table.weight for table in tables if table.sparse and table.weight.requires_grad]
    return TorchOptimizer(weights, large, update_rule, network.weight_decay)


class TorchOptimizer:
    def __init__(self, weights: Sequence[Tensor], large: Sequence[Tensor], update_rule: str, decay: float) -> None:
        matrices = {"params": [weight for weight in weights if weight.dim() > 1]}
        others = {"params": [weight for weight in weights if weight.dim() <= 1], "weight_decay": 0}
        self.inner = OPTIMIZERS[update_rule]([matrices | ({"weight_decay": decay} if decay else {}), others])
        self.large = large
        if large:  # a step that moves nothing, to have the optimiser make its state at full size
            for weight in weights:
                weight.grad = torch.zeros_like(weight)
            self.step(0)

    def step(self, rate: float) -> None:
        """For the step, each large table and its state are swapped for just the rows that have a gradient."""
        swapped = []
        for table in self.large:
            if table.grad is not None and table.grad.is_sparse:
                gradient, table.grad = table.grad.coalesce(), None
                rows = gradient.indices()[0]
                for tensor in [table, *(s for s in self.inner.state[table].values() if s.shape == table.shape)]:
                    swapped.append((tensor, tensor.data, rows))
                    tensor.data = tensor.data.index_select(0, rows)
                table.grad = gradient.values()
        for group in self.inner.param_groups:
            group["lr"] = rate
        self.inner.step()
        self.inner.zero_grad()
        for tensor, whole, rows in swapped:
            tensor.data = whole.index_copy_(0, rows, tensor.data)
