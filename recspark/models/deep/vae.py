"""The network of `vae`.

z ~ N(mean(x), variance(x))        p = softmax(decoder(z))        loss = -sum w x ln p + beta KL(z | N(0, I))

w is what `half_life` leaves of a like, over the mean of that. With `negatives`, the sum under the softmax is exact for
a user's own likes, and estimated from a sample for the other items.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recspark.models.deep.candidates import appeal_of, columns_among, draw_candidates
from recspark.models.deep.entries import RowBatch
from recspark.models.deep.network import dense_layers
from recspark.models.deep.rows import RowNetwork, SparseLinear, WideLinear
from recspark.models.ratings import Array, Ratings
from recspark.models.recency import histories_of, history_weights, training_weights


class VariationalNetwork(RowNetwork):
    """x has a 1 for each of a user's likes. `layers` lead to the code, and the decoder has them in reverse."""

    def __init__(
        self,
        likes: Ratings,
        factors: int,
        layers: Sequence[int],
        activation: str,
        dropout: float,
        noise: float,
        beta: float,
        reg: float,
        negatives: int,
        half_life: str | None = None,
        history_half_life: str | None = None,
    ) -> None:
        super().__init__(likes, reg)
        self.noise, self.beta, self.negatives = noise, beta, negatives
        self.is_sampled = 0 < negatives < likes.n_items
        self.half_life, self.history_half_life = half_life, history_half_life
        self.first = SparseLinear(likes.n_items, layers[0] if layers else 2 * factors, spread=0.02)
        self.encoder, self.decoder = nn.Sequential(), nn.Sequential()
        if layers:
            self.encoder += dense_layers(layers, activation, dropout)
            self.encoder.append(nn.Linear(layers[-1], 2 * factors))
            self.decoder.append(nn.Linear(factors, layers[-1]))
            self.decoder += dense_layers(layers[::-1], activation, dropout)
        self.decoder.append(WideLinear(layers[0] if layers else factors, likes.n_items))

    def tables(self) -> list[Any]:
        return [self.first, self.decoder[-1]] if self.is_sampled else [self.first]

    def batches(self, size: int, random: np.random.Generator) -> Iterator[RowBatch]:
        return self.rows(self._targets, random.permutation(self.matrix.n_users), size)

    @cached_property
    def _targets(self) -> Ratings:
        weights = training_weights(self.matrix, self.half_life)
        return replace(self.matrix, values=weights / weights.mean())

    def encode(self, rows: RowBatch, inputs: Tensor) -> tuple[Tensor, ...]:
        """The code's mean and log variance, from `inputs` in the place of the rows' values, scaled to a length of 1."""
        squares = rows.row_totals(inputs.square())
        inputs = functional.dropout(inputs * squares.rsqrt()[rows.owners], self.noise, self.training)
        return self.encoder(self.first.of_rows(rows, inputs)).chunk(2, dim=1)

    def loss(self, batch: RowBatch) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encode(batch, torch.ones_like(batch.values))
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        surprise = -(batch.values * self._log_chances(code, batch)).sum()
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return (surprise + self.beta * divergence) / batch.size, surprise

    def _log_chances(self, code: Tensor, rows: RowBatch) -> Tensor:
        """ln p of each entry."""
        if not self.is_sampled:
            return self.decoder(code).log_softmax(1)[rows.owners, rows.columns]
        *inner, last = cast(list[Any], self.decoder)
        for layer in inner:
            code = layer(code)
        drawn, corrections = draw_candidates(self._appeal, self.negatives)
        own, others = last.at_entries(code, rows), last.at_columns(code, drawn) + corrections
        others[rows.owners, columns_among(drawn, len(self._appeal), rows.columns)] = -torch.inf
        with torch.no_grad():
            highest = others.amax(1).scatter_reduce(0, rows.owners, own, "amax")
        own, others = own - highest[rows.owners], others - highest[:, None]
        return own - (rows.row_totals(own.exp()) + others.exp().sum(1)).log().index_select(0, rows.owners)

    @cached_property
    def _appeal(self) -> Tensor:
        return self.tensor(appeal_of(self.matrix))

    def score(self, users: Tensor) -> Tensor:
        weights = history_weights(histories_of(self.matrix, users.cpu().numpy()), self.history_half_life)
        return self.decoder(self.encode(self.rows_of(users), self.tensor(weights))[0]).log_softmax(1)

    def item_vectors(self) -> Tensor:
        return self.decoder[-1].get_parameter("weight")

    def held_out_loss(self, users: Array, items: Array) -> Tensor:
        return -self.predict(self.tensor(users).long(), self.tensor(items).long())
