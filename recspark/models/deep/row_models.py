"""Neural models that rebuild a whole row of the ratings matrix."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from recspark.models.base import Epochs, Factors, Range, Reg, Space
from recspark.models.deep.base import Activation, BatchSize, DeepModel, Dropout, Layers
from recspark.models.gradient import LearningRate, Schedule
from recspark.models.likes import LikesModel
from recspark.models.ratings import Array, Ratings
lazy from recspark.models.deep.autoencoder import AutoencoderNetwork
lazy from recspark.models.deep.network import Network
lazy from recspark.models.deep.rbm import BoltzmannNetwork
lazy from recspark.models.deep.vae import VariationalNetwork

Noise = Annotated[float, Field(ge=0, lt=1, description="The share of a row's inputs hidden in training.")]


class RowModel(DeepModel):
    batch_size: BatchSize = 128
    schedule: Schedule = "linear"

    @property
    def takes_histories(self) -> bool:
        return True

    @property
    def cost(self) -> float:
        return self.epochs * 1000

    def working_memory(self, n_users: int, n_items: int, n_ratings: int) -> float:
        return 50 * n_ratings


class Autoencoder(RowModel):
    """Rebuilds an item's, or a user's, ratings through hidden layers, and is judged on the known ones alone."""

    space: ClassVar[Space] = {"reg": Range(0.005, 0.3), "noise": [0, 0.25, 0.5], "over": ["items", "users"]}

    over: Literal["items", "users"] = "items"
    """Whose ratings make a row."""
    layers: Layers = Field((500,), min_length=1)
    activation: Activation = "sigmoid"
    dropout: Dropout = 0
    noise: Noise = 0
    reg: Reg = 0.05
    epochs: Epochs = 30
    learning_rate: LearningRate = 0.003

    def weights(self, n_users: int, n_items: int) -> int:
        return (n_users if self.over == "items" else n_items) * (self.layers[0] + self.layers[-1])

    def working_memory(self, n_users: int, n_items: int, n_ratings: int) -> float:
        codes = (n_items if self.over == "items" else n_users) * self.layers[-1]
        return super().working_memory(n_users, n_items, n_ratings) + 8 * codes

    def network(self, train: Ratings) -> Network:
        return AutoencoderNetwork(train, self.over, self.layers, self.activation, self.dropout, self.noise, self.reg)


class VAE(LikesModel, RowModel):
    """A variational autoencoder of which items a user likes, with a multinomial likelihood (Liang et al., 2018)."""

    version: ClassVar[int] = 3
    space: ClassVar[Space] = {
        "factors": Range(32, 400),
        "beta": Range(0.02, 1),
        "noise": [0.2, 0.5, 0.7],
        **LikesModel.space,
    }

    factors: Factors = 200
    layers: Layers = ()
    activation: Activation = "tanh"
    dropout: Dropout = 0
    noise: Noise = 0.5
    beta: float = Field(0.2, ge=0)
    """Weight of the KL term."""
    negatives: int | None = Field(None, ge=0)
    """Items drawn for each batch's softmax: by default a quarter of all, from 1,024 to 8,192. At 0 it spans all."""
    reg: Reg = 0
    epochs: Epochs = 40
    learning_rate: LearningRate = 0.003

    @property
    def predicts_ratings(self) -> bool:
        return False

    def weights(self, n_users: int, n_items: int) -> int:
        return n_items * (2 * self.layers[0] if self.layers else 3 * self.factors)

    def working_memory(self, n_users: int, n_items: int, n_ratings: int) -> float:
        logits = min(n_users, self.batch_size) * min(n_items, self._sample_size(n_items) or n_items)
        return super().working_memory(n_users, n_items, n_ratings) + 8 * logits

    def _sample_size(self, n_items: int) -> int:
        return min(max(n_items // 4, 1024), 8192) if self.negatives is None else self.negatives

    def network(self, train: Ratings) -> Network:
        shape = self.factors, self.layers, self.activation, self.dropout
        loss = self.noise, self.beta, self.reg, self._sample_size(train.n_items)
        return VariationalNetwork(train, *shape, *loss, self.half_life, self.history_half_life)

    def fixed_state(self, train: Ratings) -> dict[str, Array]:
        return self.like_state(train)


class RBM(RowModel):
    """A restricted Boltzmann machine with a softmax unit for each rating (Salakhutdinov et al., 2007)."""

    space: ClassVar[Space] = {"factors": Range(50, 500), "reg": Range(0.0003, 0.03)}

    factors: Factors = 200
    reg: Reg = 0.002
    epochs: Epochs = 40
    learning_rate: LearningRate = 0.003

    def weights(self, n_users: int, n_items: int) -> int:
        """On a scale of five levels."""
        return 5 * n_items * self.factors

    def working_memory(self, n_users: int, n_items: int, n_ratings: int) -> float:
        ratings_a_batch = n_ratings * min(1, self.batch_size / n_users)
        return super().working_memory(n_users, n_items, n_ratings) + 100 * ratings_a_batch

    def network(self, train: Ratings) -> Network:
        return BoltzmannNetwork(train, self.factors, self.reg)
