"""Scores from a trained network, on the device that holds it."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from recspark.models.base import NO_ANSWER, NO_ITEM, Scorer, State
from recspark.models.deep.network import Network
from recspark.models.factor.scoring import FactorScorer
from recspark.models.likes import LOWEST_LIKE, likes_in
from recspark.models.ratings import Array, Ratings

PAIRS_AT_ONCE = 2**16


class _NoRandomStart(TorchFunctionMode):
    """Leaves new weights as they are, since the learned ones will replace them. Filling a large table takes seconds."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (nn.init.normal_, nn.init.kaiming_uniform_) and isinstance(kwargs["tensor"], nn.Parameter):
            return kwargs["tensor"]
        return function(*args, **kwargs)


class NetworkScorer(Scorer):
    def __init__(self, build: Callable[[], Network], state: State, train: Ratings) -> None:
        with torch.random.fork_rng(devices=[]), _NoRandomStart():  # scoring must not disturb a training that goes on
            network = build()
        tensors = {name: torch.as_tensor(array) for name, array in state.items() if name != LOWEST_LIKE}
        network.load_state_dict(tensors, assign=True)
        self.network = network.to(next(iter(tensors.values())).device).eval()
        self.state, self.train = state, train

    @torch.no_grad()
    def given(self, histories: Ratings, users: Array) -> Scorer | None:
        if self._factors:
            return self._factors.given(histories, users)
        if (network := self.network.reading(likes_in(self.state, histories))) is None:
            return None
        scorer = copy(self)
        scorer.network, scorer.train = network, histories
        return scorer

    @torch.no_grad()
    def item_vectors(self) -> Array | None:
        vectors = self.network.item_vectors()
        return None if vectors is None else vectors.numpy(force=True)

    @cached_property
    def _factors(self) -> FactorScorer | None:
        return self.network.as_factors()

    @torch.no_grad()
    def score(self, users: Array) -> Array:
        return self.network.score(self.network.tensor(users).long()).cpu().numpy()

    @torch.no_grad()
    def predict(self, users: Array, items: Array, times: Array) -> Array:
        pairs = (self.network.tensor(ids).long().split(PAIRS_AT_ONCE) for ids in (users, items))
        return torch.cat([self.network.predict(*part) for part in zip(*pairs, strict=True)]).cpu().numpy()

    @torch.no_grad()
    def losses(self, users: Array, items: Array) -> Array | None:
        losses = self.network.held_out_loss(users, items)
        return None if losses is None else losses.cpu().numpy()

    @torch.no_grad()
    def top(self, users: Array, k: int) -> Array | None:
        """On a GPU only the lists come back. On a CPU the common kernel is faster."""
        if self.network.device.type == "cpu":
            return None
        scores = self.network.score(self.network.tensor(users).long())
        return top_on_device(scores, users, self.train.ruled_out, k)


def top_on_device(scores: Tensor, users: Array, seen: Ratings, k: int) -> Array:
    """As `recspark.models.topk.top_k`. Each score carries its item in the low bits, to break ties."""
    rows, items = (torch.as_tensor(ids, device=scores.device) for ids in seen.rows(users)[:2])
    scores[rows, items] = NO_ANSWER
    if not (scores < torch.inf).all():
        raise FloatingPointError("the model diverged: its scores are not finite")
    bits = (scores + 0.0).view(torch.int32).long()
    ordered = torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    best = (ordered * 2**32 - torch.arange(scores.shape[1], device=scores.device)).topk(k).indices
    return torch.where(scores.gather(1, best) == NO_ANSWER, NO_ITEM, best).int().cpu().numpy()
