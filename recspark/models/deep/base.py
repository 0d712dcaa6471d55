"""What every neural model declares."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt
lazy import torch

from recspark.models.base import Checkpoint, Resources, Scorer, State
from recspark.models.gradient import GradientModel
from recspark.models.likes import for_everyone, likes_in
from recspark.models.ratings import Array, Ratings
lazy from recspark.models.deep.devices import claim_device, usable_gpus
lazy from recspark.models.deep.network import Network
lazy from recspark.models.deep.scoring import NetworkScorer
lazy from recspark.models.deep.training import train_network

BatchSize = Annotated[PositiveInt, Field(description="Ratings, or rows of the matrix, in a gradient step.")]
Layers = Annotated[tuple[PositiveInt, ...], Field(description="Widths of the hidden layers.")]
Dropout = Annotated[float, Field(ge=0, lt=1, description="The share of hidden units dropped in training.")]
Activation = Annotated[
    Literal["relu", "selu", "gelu", "sigmoid", "tanh"], Field(description="The hidden layers' function.")
]


class DeepModel(GradientModel):
    needs: ClassVar[Mapping[str, str]] = {"torch": "deep"}

    batch_size: BatchSize = 1024
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop", "adagrad"] = "adam"
    """The update rule."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where it trains; `auto` takes a GPU if there is one."""

    @property
    def wants_gpu(self) -> bool:
        return self.device != "cpu"

    def memory(self, n_users: int, n_items: int, n_ratings: int) -> float:
        """Unless a GPU holds them, each weight comes with a gradient and the optimiser's two averages."""
        bytes_a_weight = 4 if self.device == "cuda" else 16
        return bytes_a_weight * self.weights(n_users, n_items) + self.working_memory(n_users, n_items, n_ratings)

    @abstractmethod
    def weights(self, n_users: int, n_items: int) -> int:
        """Roughly how many numbers its network learns."""

    @abstractmethod
    def working_memory(self, n_users: int, n_items: int, n_ratings: int) -> float:
        """Rough bytes of the examples, and of what a batch computes."""

    def missing_device(self, resources: Resources) -> bool:
        return self.device == "cuda" and not usable_gpus(resources)

    @abstractmethod
    def network(self, train: Ratings) -> Network:
        """A new, untrained network."""

    def fixed_state(self, train: Ratings) -> dict[str, Array]:
        """The part of the state that is not learned. If it has a lowest like, the network is given only the likes."""
        return {}

    def load_code(self) -> None:
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # small pages take over half of a large table's step
        if torch.cuda.device_count() or self.optimizer != "adam":
            torch.optim.SGD([torch.zeros(1)])  # the first of torch's optimisers imports as much again

    @contextmanager
    def claim(self, resources: Resources) -> Iterator[Resources]:
        if resources.device:  # the caller holds it already
            yield resources
            return
        with claim_device(self.device, resources) as device:
            yield replace(resources, device=device)

    def fit(self, train: Ratings, resources: Resources) -> Iterator[Checkpoint]:
        fixed = self.fixed_state(train)
        build = partial(self.network, likes_in(fixed, train))
        with self.claim(resources) as claimed:
            yield from train_network(build, fixed, self.optimizer, self.rates(), self.batch_size, claimed)

    def arrays(self, state: State) -> Mapping[str, Array]:
        return {name: torch.as_tensor(weights).numpy(force=True) for name, weights in state.items()}

    def scorer(self, state: State, train: Ratings) -> Scorer:
        return for_everyone(NetworkScorer(partial(self.network, likes_in(state, train)), state, train), state, train)
