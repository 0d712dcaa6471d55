"""Neural collaborative filtering (He et al., 2017)."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from recspark.models.base import (
    Checkpoint,
    Epochs,
    Factors,
    IterativeModel,
    Reg,
    Resources,
    Scorer,
    State,
)
from recspark.models.gradient import LearningRate
from recspark.models.ratings import Ratings


class NCF(IterativeModel):
    """Neural collaborative filtering: a product of embeddings beside a tower of dense layers."""

    needs: ClassVar[Mapping[str, str]] = {"torch": "deep"}

    factors: Factors = 32
    layers: tuple[PositiveInt, ...] = Field((64, 32, 16), min_length=1)
    """Widths of the tower's layers."""
    reg: Reg = 0.05
    epochs: Epochs = 10
    learning_rate: LearningRate = 0.002
    batch_size: PositiveInt = 1024
    """Examples in a gradient step."""
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop", "adagrad"] = "adam"
    """The update rule."""

    @property
    def cost(self) -> float:
        return self.epochs * 1000

    def fit(self, train: Ratings, resources: Resources) -> Iterator[Checkpoint]:
        from recspark.models.deep.networks import train_network

        return train_network(self, train, resources)

    def scorer(self, state: State, train: Ratings) -> Scorer:
        from recspark.models.deep.networks import NetworkScorer

        return NetworkScorer(self, state, train)
