"""A batch of rows of a sparse matrix, and its two products with a table that has a row for each column.

    sums[r] = sum over row r's entries of weight * table[column]        dots[entry] = inputs[row] . table[column]

The gradients of each are products of the same two kinds, so nothing as large as entries times width is ever made.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Table(Protocol):
    weight: Any
    sparse: bool
    """Whether its gradient has only the rows in use."""


@dataclass
class RowBatch:
    """Entry n is `values[n]`, in row `owners[n]` of the batch and column `columns[n]`."""

    starts: Tensor
    owners: Tensor
    columns: Tensor
    values: Tensor

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def sums(self, table: Table, weights: Tensor) -> Tensor:
        return _Sums.apply(table.weight, table.sparse, self, weights)

    def dots(self, table: Table, inputs: Tensor) -> Tensor:
        return _Dots.apply(table.weight, table.sparse, self, inputs)

    def row_totals(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.size).index_add(0, self.owners, values)

    @cached_property
    def by_column(self) -> tuple[Tensor, Tensor, Tensor]:
        """The columns in use, the order that sorts the entries by column, and where each column starts in it."""
        columns, order = self.columns.int().sort(stable=True)
        used, counts = columns.unique_consecutive(return_counts=True)
        return used.long(), order, functional.pad(counts.cumsum(0), (1, 0))


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, is_sparse: bool, batch: RowBatch, weights: Tensor) -> Tensor:
        context.given = table, is_sparse, batch, weights
        return _weighted_sums(table, batch.starts, batch.columns, weights)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        table, is_sparse, batch, weights = context.given
        return _table_gradient(table, is_sparse, batch, weights, outer), None, None, None


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, is_sparse: bool, batch: RowBatch, inputs: Tensor) -> Tensor:
        context.given = table, is_sparse, batch, inputs
        zeros, shape = inputs.new_zeros(len(batch.columns)), (batch.size, len(table))
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            pattern = torch.sparse_csr_tensor(batch.starts, batch.columns, zeros, shape)
        return torch.sparse.sampled_addmm(pattern, inputs, table.T).values()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        table, is_sparse, batch, inputs = context.given
        to_inputs = _weighted_sums(table, batch.starts, batch.columns, outer)
        return _table_gradient(table, is_sparse, batch, outer, inputs), None, None, to_inputs


def _table_gradient(table: Tensor, is_sparse: bool, batch: RowBatch, weights: Tensor, of_rows: Tensor) -> Tensor:
    """For each column, the weighted sum of `of_rows` over its entries."""
    used, order, starts = batch.by_column
    if not is_sparse:  # every column has a start, and the unused are empty
        starts = starts[torch.searchsorted(used, torch.arange(len(table) + 1, device=used.device))]
    sums = _weighted_sums(of_rows, starts, batch.owners.index_select(0, order), weights.index_select(0, order))
    return torch.sparse_coo_tensor(used[None], sums, table.shape, check_invariants=False) if is_sparse else sums


def _weighted_sums(table: Tensor, starts: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Torch has a faster kernel for tensors that are contiguous and need no gradient."""
    table, weights = table.detach().contiguous(), weights.detach().contiguous()
    return functional.embedding_bag(
        rows, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
