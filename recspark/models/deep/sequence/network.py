"""What the three networks share. An encoder turns the vectors e of a user's items into a state s after each.

logit(i) = cosine(s, e_i) / temperature        p(i is next) = softmax_i(logit)
"""

import logging
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from recspark.models.deep.candidates import appeal_of, columns_among, draw_candidates
from recspark.models.deep.devices import gains_from_bfloat16
from recspark.models.deep.network import Network
from recspark.models.deep.sequence.dropout import Dropout
from recspark.models.deep.sequence.packing import Packed, Sequences, Targets
from recspark.models.deep.sequence.softmax import SoftmaxLoss
from recspark.models.ratings import Array, Ratings

log = logging.getLogger(__name__)

Batch = tuple[Packed[Tensor], Targets[Tensor]]

EVENTS_AT_ONCE = {"cpu": 2**11, "cuda": 2**16}
"""In scoring."""


class Settings(NamedTuple):
    """The model's parameters of these names."""

    factors: int
    length: int
    row_width: int
    dropout: float
    temperature: float
    negatives: int
    precision: str
    reg: float
    half_life: str | None
    history_half_life: str | None


class SequenceNetwork(Network):
    def __init__(self, encoder: nn.Module, likes: Ratings, settings: Settings) -> None:
        super().__init__()
        self.likes, self.settings, self.weight_decay = likes, settings, settings.reg
        self.sequences = Sequences(likes.events, settings.half_life, settings.history_half_life)
        self.is_sampled = 0 < settings.negatives < likes.n_items
        self.items = nn.Embedding(likes.n_items, settings.factors)
        nn.init.normal_(self.items.weight, std=0.02)
        self.inputs = nn.Sequential(Dropout(settings.dropout), nn.LayerNorm(settings.factors))
        self.encoder = encoder

    def tables(self) -> list[Any]:
        return [self.items] if self.is_sampled else []

    def item_vectors(self) -> Tensor:
        return self.items.weight

    def reading(self, histories: Ratings) -> Self:
        network = copy(self)
        network.sequences = Sequences(histories.events, None, self.settings.history_half_life)
        network.trained_directions = self.trained_directions
        return network

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Batch]:
        """The epoch reaches the device at once, and each batch is a slice of it."""
        width = self.settings.row_width
        rows, targets = self.sequences.epoch(width, random)
        if not len(targets.items):
            log.warning("This epoch learns nothing, since no user has likes at two different times")
        self.n_ratings = max(1, len(targets.items))
        (items, carry), (places, wanted, weights) = map(self.tensor, rows), map(self.tensor, targets)
        count = max(1, size // width)
        for first in range(0, len(items), count):
            span = slice(*targets.places.searchsorted([first * width, (first + count) * width]))
            if span.stop > span.start:
                packed = Packed(items[first : first + count], carry[first : first + count])
                yield packed, Targets(places[span] - first * width, wanted[span], weights[span])

    def states(self, rows: Packed[Tensor]) -> Tensor:
        return self.encoder(self.inputs(self.items(rows.items)), rows.carry)

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        rows, targets = batch
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == torch.bfloat16):
            states = self.states(rows)
        states = states.flatten(0, 1).index_select(0, targets.places).to(self.items.weight.dtype)
        states = directions(states, 1 / self.settings.temperature)
        own_logits = torch.linalg.vecdot(states, directions(self.items(targets.items)))
        candidates, columns, corrections = self.candidates(targets.items)
        loss = SoftmaxLoss.apply(
            states, directions(candidates), own_logits, columns, corrections, targets.weights, self.precision
        )
        return loss / rows.items.numel(), loss

    def candidates(self, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Their vectors, each target's column among them, and what to add to their logits."""
        if not self.is_sampled:
            return self.items.weight, targets.long(), torch.zeros_like(self.appeal)
        drawn, corrections = draw_candidates(self.appeal, self.settings.negatives)
        return self.items(drawn), columns_among(drawn, len(self.appeal), targets), corrections

    @cached_property
    def appeal(self) -> Tensor:
        return self.tensor(appeal_of(self.likes))

    @cached_property
    def precision(self) -> torch.dtype:
        if self.settings.precision == "auto":
            return torch.bfloat16 if gains_from_bfloat16(self.device) else torch.float32
        return getattr(torch, self.settings.precision)

    @cached_property
    def trained_directions(self) -> Tensor:
        return directions(self.items.weight)

    def score(self, users: Tensor) -> Tensor:
        """ln p(i is next), always in float32. For a user without events, all items are alike."""
        states = self.items.weight.new_zeros(len(users), self.settings.factors)
        at_once = EVENTS_AT_ONCE[self.device.type]
        for places, rows in self.sequences.latest(users.cpu().numpy(), self.settings.length, at_once):
            states[self.tensor(places)] = self.states(Packed(*map(self.tensor, rows)))[:, -1]
        return (directions(states, 1 / self.settings.temperature) @ self.trained_directions.T).log_softmax(1)

    def held_out_loss(self, users: Array, items: Array) -> Tensor:
        return -self.predict(self.tensor(users).long(), self.tensor(items).long())


def directions(vectors: Tensor, length: float = 1) -> Tensor:
    """Each row, scaled to this length."""
    return vectors * (length * (torch.linalg.vecdot(vectors, vectors) + 1e-12).rsqrt())[:, None]
