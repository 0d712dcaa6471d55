"""The network of `ncf`, its training and its scoring."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recspark.models.base import Checkpoint, Resources, Scorer, State
from recspark.models.ratings import Array, Ratings

OPTIMIZERS = {
    "adam": lambda weights, rate: torch.optim.Adam(weights, rate, fused=True),
    "adamw": lambda weights, rate: torch.optim.AdamW(weights, rate, fused=True),
    "sgd": lambda weights, rate: torch.optim.SGD(weights, rate, momentum=0.9, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}


class Network(nn.Module):
    def __init__(self, model: Any, train: Ratings) -> None:
        super().__init__()
        self.factors = model.factors
        self.users = nn.Parameter(0.01 * torch.randn(train.n_users, 2 * model.factors))
        self.items = nn.Parameter(0.01 * torch.randn(train.n_items, 2 * model.factors))
        layers = [nn.Linear(*shape) for shape in pairwise((2 * model.factors, *model.layers))]
        self.tower = nn.Sequential(*(step for layer in layers for step in (layer, nn.ReLU())))
        self.output = nn.Linear(model.layers[-1], 1)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        (p, tower_p), (q, tower_q) = users.split(self.factors, -1), items.split(self.factors, -1)
        joined = torch.cat(torch.broadcast_tensors(tower_p, tower_q), -1)
        return (p * q).sum(-1) + self.output(self.tower(joined)).squeeze(-1)


def train_network(model: Any, train: Ratings, resources: Resources) -> Iterator[Checkpoint]:
    torch.set_num_threads(resources.threads)
    torch.manual_seed(resources.seed)
    network = Network(model, train)
    optimizer = OPTIMIZERS[model.optimizer](network.parameters(), model.learning_rate)
    targets = (train.values - np.float32(train.baseline.mean)) / np.float32(train.star)
    columns = [torch.from_numpy(column) for column in (train.users, train.items, targets)]
    for _ in range(model.epochs):
        order, squared = torch.randperm(len(train)), 0.0
        for users, items, target in zip(*(c[order].split(model.batch_size) for c in columns), strict=True):
            p, q = network.users.index_select(0, users), network.items.index_select(0, items)
            error = (network(p, q) - target).square().sum()
            optimizer.zero_grad()
            ((error + model.reg * (p.square().sum() + q.square().sum())) / len(target)).backward()
            optimizer.step()
            squared += error.item()
        yield Checkpoint(network.state_dict(), squared * train.star**2 / len(train))


class NetworkScorer(Scorer):
    def __init__(self, model: Any, state: State, train: Ratings) -> None:
        with torch.random.fork_rng(devices=[]):
            self.network = Network(model, train).requires_grad_(False)
        self.network.load_state_dict({name: torch.as_tensor(array) for name, array in state.items()})
        self.mean, self.star = train.baseline.mean, train.star

    def score(self, users: Array) -> Array:
        return np.stack([self._rate(self.network.users[user], self.network.items) for user in users])

    def predict(self, users: Array, items: Array, times: Array) -> Array:
        return self._rate(self.network.users[users], self.network.items[items])

    def _rate(self, users: Tensor, items: Tensor) -> Array:
        return (self.mean + self.star * self.network(users, items)).numpy()
