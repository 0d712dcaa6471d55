"""The network of `rbm`.

p(h | v) = sigmoid(W'v + c)        p(v_i = level | h) = softmax(W h + b) over item i's levels
free energy(v) = -b . v - sum softplus(W'v + c)
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from recspark.models.deep.entries import RowBatch
from recspark.models.deep.rows import RowNetwork, SparseLinear
from recspark.models.neighbours.ranges import Steps
from recspark.models.ratings import Ratings


class BoltzmannNetwork(RowNetwork):
    """Visible unit `item * levels + level` is on when the user gave the item that level.

    A user's machine has only the items that they rated. It learns by one step of contrastive divergence:
    the gradient of the free energy of the data, less that of its reconstruction.
    """

    ratings: Tensor
    """The rating that each level stands for."""

    def __init__(self, train: Ratings, factors: int, reg: float) -> None:
        super().__init__(train, reg)
        assert train.scale
        self.steps = Steps.of(train)
        self.levels = 1 + round((train.scale[1] - train.scale[0]) / self.steps.size)
        self.to_hidden = SparseLinear(train.n_items * self.levels, factors, spread=0.01)
        units = torch.as_tensor(train.items.astype("int64") * self.levels + self.steps.levels(train.values))
        counts = units.bincount(minlength=train.n_items * self.levels).view(-1, self.levels)
        overall = (counts.sum(0) + 1) / (len(train) + self.levels)
        self.visible_bias = nn.Parameter((counts + 5 * overall).log().ravel())
        self.register_buffer("ratings", torch.linspace(*train.scale, self.levels))

    def loss(self, batch: RowBatch) -> tuple[Tensor, Tensor]:
        given = self._units(batch)
        inputs = self._inputs(given)
        with torch.no_grad():
            chances = self._chances(batch, (torch.rand_like(inputs) < inputs.sigmoid()).float())
            drawn = (chances.cumsum(1)[:, :-1] < torch.rand_like(chances[:, :1])).sum(1)
            dreamed = replace(batch, columns=batch.columns * self.levels + drawn)
        difference = self._free_energy(given, inputs) - self._free_energy(dreamed, self._inputs(dreamed))
        return difference / batch.size, (chances @ self.ratings - batch.values).square().sum()

    def score(self, users: Tensor) -> Tensor:
        logits = functional.linear(self._hidden(users), self.to_hidden.weight, self.visible_bias)
        weights = logits.view(len(users), -1, self.levels).transpose(1, 2).softmax(1)
        return self.ratings @ weights

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        distinct, owners = users.unique(return_inverse=True)
        hidden = self._hidden(distinct)[owners]
        units = (items * self.levels + level for level in range(self.levels))
        logits = [torch.linalg.vecdot(self.to_hidden(unit), hidden) + self.visible_bias[unit] for unit in units]
        return self.ratings @ torch.stack(logits).softmax(0)

    def _hidden(self, users: Tensor) -> Tensor:
        return self._inputs(self._units(self.rows_of(users))).sigmoid()

    def _units(self, rows: RowBatch) -> RowBatch:
        """The same rows, with the visible units that are on as their columns."""
        levels = ((rows.values - self.steps.lowest) / self.steps.size).round().long()
        return replace(rows, columns=rows.columns * self.levels + levels)

    def _inputs(self, units: RowBatch) -> Tensor:
        return self.to_hidden.of_rows(units, torch.ones_like(units.values))

    def _free_energy(self, units: RowBatch, inputs: Tensor) -> Tensor:
        return -self.visible_bias.index_select(0, units.columns).sum() - functional.softplus(inputs).sum()

    def _chances(self, rows: RowBatch, hidden: Tensor) -> Tensor:
        """Of each level, for the rated items alone."""
        units = (rows.columns[:, None] * self.levels + torch.arange(self.levels, device=self.device)).ravel()
        every_level = replace(rows, starts=rows.starts * self.levels, columns=units)
        logits = every_level.dots(self.to_hidden, hidden) + self.visible_bias.index_select(0, units)
        return logits.view(-1, self.levels).T.softmax(0).T
