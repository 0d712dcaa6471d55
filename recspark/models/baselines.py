"""Models that any other should beat."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from recspark.models.base import Checkpoint, Range, Resources, Scorer, Space, State, TaskModel
from recspark.models.biases import DAMPING, Biases, damped_biases
from recspark.models.ratings import Array, Ratings


class Popularity(TaskModel):
    """Ranks items by their number of training rows, the same for everyone."""

    @property
    def predicts_ratings(self) -> bool:
        return False

    def fit(self, train: Ratings, resources: Resources) -> Iterator[Checkpoint]:
        yield Checkpoint({"counts": train.item_counts})

    def scorer(self, state: State, train: Ratings) -> Scorer:
        return ItemScorer(state["counts"].astype(np.float32))


class Bias(TaskModel):
    """The mean rating plus an offset for the user and one for the item."""

    space: ClassVar[Space] = {"reg": Range(0.5, 50)}

    reg: float = Field(DAMPING, ge=0)
    """Damping: each offset is fitted as if it had this many more ratings with no offset."""

    def fit(self, train: Ratings, resources: Resources) -> Iterator[Checkpoint]:
        biases = damped_biases(train.starts, train.items, train.values, train.n_items, self.reg)
        yield Checkpoint(biases._asdict())

    def scorer(self, state: State, train: Ratings) -> Scorer:
        return BiasScorer(Biases(**state))


@dataclass
class ItemScorer(Scorer):
    scores: Array

    def score(self, users: Array) -> Array:
        return np.tile(self.scores, (len(users), 1))

    def predict(self, users: Array, items: Array, times: Array) -> Array:
        return self.scores[items]


@dataclass
class BiasScorer(Scorer):
    biases: Biases

    def score(self, users: Array) -> Array:
        return np.float32(self.biases.mean) + self.biases.user[users, None] + self.biases.item

    def predict(self, users: Array, items: Array, times: Array) -> Array:
        return self.biases.predict(users, items)
