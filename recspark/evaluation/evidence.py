"""What a model said about a block of users, next to the truth. Each part is worked out on first use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recspark.evaluation.recommender import Recommender
from recspark.models.base import NO_ITEM
from recspark.models.ratings import Array, Ratings, Scale


@dataclass(frozen=True, eq=False)
class Split:
    """Rows to learn from, and rows to be judged on. Without a `threshold` every held-out row is relevant."""

    train: Ratings
    held_out: Ratings
    threshold: float | None

    def is_relevant(self, values: Array) -> Array:
        return np.ones(len(values), bool) if self.threshold is None else values >= np.float32(self.threshold)


class Evidence:
    """`users`, `items` and `truth` are the block's held-out rows; `depth` is the longest list needed."""

    def __init__(self, recommender: Recommender, split: Split, block: range, depth: int) -> None:
        self.recommender, self.split, self.depth = recommender, split, depth
        held_out = split.held_out
        starts = held_out.starts[block.start : block.stop + 1]
        rows = slice(starts[0], starts[-1])
        self.users = np.repeat(np.arange(block.start, block.stop, dtype=np.int32), np.diff(starts))
        self.items, self.truth, self.times = held_out.items[rows], held_out.values[rows], held_out.times[rows]
        self.relevant = split.is_relevant(self.truth)
        # Top-k metrics are averaged over the users with a relevant row.
        self.judged, self.relevant_counts = np.unique(self.users[self.relevant], return_counts=True)

    @property
    def scale(self) -> Scale:
        return self.split.train.scale or (0.0, 1.0)

    @cached_property
    def answers(self) -> tuple[Array, Array]:
        return self.recommender.predict(self.users, self.items, self.times)

    @cached_property
    def predicted(self) -> Array:
        return self.answers[0].clip(*self.scale)

    @cached_property
    def errors(self) -> Array:
        return self.predicted.astype(np.float64) - self.truth

    @property
    def fell_back(self) -> Array:
        if self.recommender.predicts_ratings:
            return self.answers[1]
        return self.users >= self.split.train.n_users

    @cached_property
    def lists(self) -> Array:
        """A row of items for each judged user, best first."""
        return self.recommender.top(self.judged, self.depth)

    @cached_property
    def hits(self) -> Array:
        """Which entries of `lists` are relevant."""
        wanted = _pair_keys(self.users[self.relevant], self.items[self.relevant])
        listed = _pair_keys(self.judged[:, None], self.lists)
        return (wanted.take(wanted.searchsorted(listed), mode="clip") == listed) & (self.lists != NO_ITEM)


def _pair_keys(users: Array, items: Array) -> Array:
    """One number a pair, in the order of user and then item."""
    return (users.astype(np.int64) << 32) + items
