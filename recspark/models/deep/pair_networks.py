"""Train and score any module that maps users and items to scores, on ratings or on implicit feedback."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recspark.models.deep.network import Network
from recspark.models.deep.pair_models import PairModel
from recspark.models.negatives import NO_NEGATIVE, Negatives
from recspark.models.ratings import Array, Ratings

Batch = tuple[Tensor, Tensor, Tensor]
"""Users, items, and either their ratings or a row of negatives each."""


class PairNetwork(Network):
    """On ratings, the module's output is the distance from the mean rating in quarters of the scale."""

    def __init__(self, model: PairModel, train: Ratings) -> None:
        super().__init__()
        self.model, self.ratings = model, train
        self.module = model.module(train.n_users, train.n_items)
        self.origin, self.unit = (0.0, 1.0) if model.negatives else (train.baseline.mean, train.star)
        self.looked_up: list[Tensor] = []

    @cached_property
    def examples(self) -> Batch:
        """Moved to the device once. From then on the embeddings that a batch looks up are noted, for `reg`."""
        looked_up = self.looked_up
        for table in self.module.modules():
            if isinstance(table, nn.Embedding) and self.model.reg:
                table.register_forward_hook(lambda _, __, rows: looked_up.append(rows))
        targets = (self.ratings.values - np.float32(self.origin)) / np.float32(self.unit)
        return (
            self.tensor(self.ratings.users).long(),
            self.tensor(self.ratings.items).long(),
            self.tensor(targets),
        )

    @cached_property
    def negatives(self) -> Negatives:
        return Negatives(self.ratings)

    def batches(self, size: int, random: np.random.Generator) -> Iterable[Batch]:
        users, items, targets = self.examples
        if self.model.negatives:
            targets = self._draw(self.ratings.users, random)
        order = torch.randperm(len(users), device=self.device)
        return zip(*(column[order].split(size) for column in (users, items, targets)), strict=True)

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        users, items, targets = batch
        if self.model.negatives:
            loss = self._log_losses(*batch).sum()
        else:
            loss = functional.mse_loss(self._output(users, items), targets, reduction="sum")
        penalty = sum(rows.ravel() @ rows.ravel() for rows in self.looked_up)
        self.looked_up.clear()
        objective = (loss + self.model.reg * penalty) / (len(users) * (1 + self.model.negatives))
        return objective, loss.detach() * (self.unit**2 / (1 + self.model.negatives))

    def held_out_loss(self, users: Array, items: Array) -> Tensor:
        others = self._draw(users, np.random.default_rng(0))
        losses = self._log_losses(self.tensor(users).long(), self.tensor(items).long(), others)
        return losses / (1 + self.model.negatives)

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        return self.origin + self.unit * self._output(users, items)

    def score(self, users: Tensor) -> Tensor:
        if every_item := getattr(self.module, "score_all", None):
            return every_item(users).mul_(self.unit).add_(self.origin)
        items = torch.arange(self.ratings.n_items, device=self.device)
        return torch.stack([self.predict(user.repeat(len(items)), items) for user in users])

    def _output(self, users: Tensor, items: Tensor) -> Tensor:
        return self.module(users, items).reshape(len(users))

    def _draw(self, users: Array, random: np.random.Generator) -> Tensor:
        return self.tensor(self.negatives.draw(users.repeat(self.model.negatives), random).reshape(len(users), -1))

    def _log_losses(self, users: Tensor, items: Tensor, others: Tensor) -> Tensor:
        """For each pair, its own log loss plus that of its negatives."""
        every = torch.column_stack([items, others.clamp(min=0)])
        logits = self._output(users[:, None].expand_as(every).ravel(), every.ravel()).view_as(every)
        wrong = functional.softplus(logits[:, 1:]) * (others != NO_NEGATIVE)
        return functional.softplus(-logits[:, 0]) + wrong.sum(1)
