"""Networks that read rows of a sparse matrix, and the layers that read and rebuild them."""

from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recspark.models.deep.entries import RowBatch
from recspark.models.deep.network import Network
from recspark.models.ratings import Array, Ratings


class RowNetwork(Network):
    def __init__(self, matrix: Ratings, reg: float) -> None:
        super().__init__()
        self.matrix, self.weight_decay, self.n_ratings = matrix, reg, len(matrix)
        self.large_table = 2 * len(matrix) / matrix.n_users

    def reading(self, histories: Ratings) -> Self | None:
        network = copy(self)
        network.matrix = histories
        return network

    def batches(self, size: int, random: np.random.Generator) -> Iterator[RowBatch]:
        return self.rows(self.matrix, random.permutation(self.matrix.n_users), size)

    def rows(self, matrix: Ratings, order: Array, size: int) -> Iterator[RowBatch]:
        """The rows reach the device together, and each batch is a slice of them."""
        starts = np.concatenate([[0], np.diff(matrix.starts)[order].cumsum()])
        on_device, (owners, columns, values) = self.tensor(starts), map(self.tensor, matrix.rows(order))
        for first in range(0, len(order), size):
            end = min(first + size, len(order))
            span = slice(starts[first], starts[end])
            offsets = on_device[first : end + 1] - int(starts[first])
            yield RowBatch(offsets, owners[span] - first, columns[span].long(), values[span])

    def rows_of(self, ids: Tensor) -> RowBatch:
        return next(self.rows(self.matrix, ids.cpu().numpy(), len(ids)))


class SparseLinear(nn.Embedding):
    """A layer whose input is a sparse row."""

    def __init__(self, inputs: int, outputs: int, spread: float) -> None:
        super().__init__(inputs, outputs, _weight=torch.empty(inputs, outputs))
        nn.init.normal_(self.weight, std=spread)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def of_rows(self, rows: RowBatch, values: Tensor) -> Tensor:
        return rows.sums(self, values) + self.bias


class WideLinear(nn.Linear):
    """A layer with an output for each column, of which training needs few."""

    sparse = False

    def forward(self, inputs: Tensor) -> Tensor:
        return _linear(inputs, self.weight, self.bias)

    def at_entries(self, inputs: Tensor, rows: RowBatch) -> Tensor:
        return rows.dots(self, inputs) + self.bias.index_select(0, rows.columns)

    def at_columns(self, inputs: Tensor, columns: Tensor) -> Tensor:
        weights = (
            functional.embedding(columns, self.weight, sparse=True)
            if self.sparse
            else self.weight.index_select(0, columns)
        )
        return _linear(inputs, weights, self.bias.index_select(0, columns))


def _linear(inputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """On a CPU it goes through oneDNN, which uses AVX-512 on every make, where PyTorch's default BLAS does not."""
    if inputs.is_cpu and torch.backends.mkldnn.is_available():
        return functional.linear(inputs.contiguous().to_mkldnn(), weights, bias).to_dense()
    return functional.linear(inputs, weights, bias)
