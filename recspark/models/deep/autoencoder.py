"""The network of `autoencoder`.

code = layers(a row's ratings)        r = W code + b        loss = the squared error of the known ratings
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recspark.models.biases import DAMPING, Biases
from recspark.models.deep.entries import RowBatch
from recspark.models.deep.network import dense_layers
from recspark.models.deep.rows import RowNetwork, SparseLinear, WideLinear
from recspark.models.factor.folding import FromRatings
from recspark.models.factor.scoring import FactorScorer
from recspark.models.ratings import Ratings

ROWS_AT_ONCE = 4096


class AutoencoderNetwork(RowNetwork):
    """Inputs are stars from 1 up, so that a low rating differs from none. Outputs are stars from the mean."""

    def __init__(
        self,
        train: Ratings,
        over: str,
        layers: Sequence[int],
        activation: str,
        dropout: float,
        noise: float,
        reg: float,
    ) -> None:
        super().__init__(train.transposed if over == "items" else train, reg)
        assert train.scale
        self.over, self.noise = over, noise
        self.mean, self.star, self.lowest = train.baseline.mean, train.star, train.scale[0]
        self.first = SparseLinear(self.matrix.n_items, layers[0], spread=0.005)
        self.hidden = dense_layers(layers, activation, dropout)
        self.last = WideLinear(layers[-1], self.matrix.n_items)

    def tables(self) -> list[nn.Module]:
        return [self.first, self.last]

    def encode(self, rows: RowBatch) -> Tensor:
        inputs = functional.dropout((rows.values - self.lowest) / self.star + 1, self.noise, self.training)
        return self.hidden(self.first.of_rows(rows, inputs))

    def loss(self, batch: RowBatch) -> tuple[Tensor, Tensor]:
        outputs = self.last.at_entries(self.encode(batch), batch)
        squared = functional.mse_loss(outputs, (batch.values - self.mean) / self.star, reduction="sum")
        return squared / batch.size, squared.detach() * self.star**2

    def reading(self, histories: Ratings) -> Self | None:
        network = super().reading(histories) if self.over == "users" else None
        if network is not None:
            network.codes, network.columns = network._encode_all(), self.columns
        return network

    def as_factors(self) -> FactorScorer | None:
        """Over items, a user is a column of the last layer, and weight decay is a penalty for the sum over the rows."""
        if self.over == "users":
            return None
        codes = np.ascontiguousarray(self.codes[:, :-1].numpy(force=True))
        weights, bias = self.last.weight.numpy(force=True), self.last.bias.numpy(force=True)
        reg = np.append(np.full(codes.shape[1], self.weight_decay * len(codes) / 2), DAMPING)
        folding = partial(FromRatings, codes, np.full(len(codes), self.mean), True, reg)
        biases = Biases(self.mean, self.star * bias, np.zeros(len(codes), np.float32))
        return FactorScorer(weights, codes, biases, self.star, folding)

    @cached_property
    def codes(self) -> Tensor:
        return self._encode_all()

    @cached_property
    def columns(self) -> Tensor:
        return torch.column_stack([self.last.weight * self.star, self.last.bias * self.star + self.mean])

    @property
    def vectors(self) -> tuple[Tensor, Tensor]:
        """The users' and the items'. A prediction is a row's code times a column's weights and bias."""
        return (self.columns, self.codes) if self.over == "items" else (self.codes, self.columns)

    def item_vectors(self) -> Tensor:
        vectors = self.vectors[1][:, :-1]
        return vectors - vectors.mean(0)

    def _encode_all(self) -> Tensor:
        codes = torch.cat(
            [self.encode(rows) for rows in self.rows(self.matrix, np.arange(self.matrix.n_users), ROWS_AT_ONCE)]
        )
        return functional.pad(codes, (0, 1), value=1)

    def score(self, users: Tensor) -> Tensor:
        return self.vectors[0][users] @ self.vectors[1].T

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.linalg.vecdot(self.vectors[0][users], self.vectors[1][items])
