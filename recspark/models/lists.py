"""Lists that another system made. `recspark.cluster.precomputed` reads them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from recspark.models.base import NO_ANSWER, NO_ITEM, Model, Scorer, State
from recspark.models.ratings import Array, Ratings


class Lists(Model):
    """Scores rows of user, item and rank from any other system. A known user with no list scores zero."""

    path: str | None = None
    """A file, a folder or a Delta table, read as ratings are."""
    table: str | None = None
    """A catalog table, in place of `path`."""
    where: str | None = None
    """A Spark SQL condition that picks the lists, as in `model = 'live'`."""
    columns: dict[str, str] = {}  # noqa: RUF012
    """The names of `user`, `item` and `rank`, where they are not the usual ones."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.table is None):
            raise ValueError("give the lists as either path or table")
        if not self.columns.keys() <= {"user", "item", "rank"}:
            raise ValueError("columns takes user, item and rank")
        return self

    @property
    def predicts_ratings(self) -> bool:
        return False

    def scorer(self, state: State, train: Ratings) -> Scorer:
        listed = state["lists"] != NO_ITEM
        starts, places = np.pad(listed.sum(axis=1).cumsum(), (1, 0)), listed.nonzero()[1]
        return ListScorer(Ratings(starts, state["lists"][listed], -1 - places, train.times[:0], train.n_items, None))


@dataclass
class ListScorer(Scorer):
    """Only the pairs in `entries` have a score."""

    entries: Ratings

    def score(self, users: Array) -> Array:
        scores = np.full((len(users), self.entries.n_items), NO_ANSWER, np.float32)
        rows, items, values = self.entries.rows(users)
        scores[rows, items] = values
        return scores
