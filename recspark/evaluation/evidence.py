"""What a model said about a block of users, next to the truth. Each part is worked out on first use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recspark.evaluation.parts import parts_of
from recspark.evaluation.queries import FreshEvents, Queries, pair_keys
from recspark.evaluation.recommender import Recommender
from recspark.evaluation.rules import ListRules
from recspark.models.base import NO_ITEM, Model, State
from recspark.models.ratings import Array, Ratings, Scale

USERS_AT_ONCE = 8192
ENTRIES_AT_ONCE = 2**22
"""Of the lists and the histories of one block."""


class Targets(NamedTuple):
    """More about each held-out row. A user's rows of one moment are the targets of one query."""

    moments: Array
    repeats: Array
    """Whether the query's history has the item."""
    has_history: Array


class Overall(NamedTuple):
    """What a piece of a split is told, since it follows from all the held-out rows."""

    parts: tuple[str, ...]
    ranked_users: Array | None
    """Where a sample is ranked, its users, by their indices among all."""
    segment_starts: dict[str, Array]


@dataclass(frozen=True, eq=False)
class Split:
    """Rows to learn from, and rows to be judged on. Without a `threshold` every held-out row is relevant."""

    train: Ratings
    held_out: Ratings
    """In order of user, moment and item."""
    threshold: float | None
    exclude_seen: bool = True
    sample: tuple[int, int] | None = None
    """How many users are ranked, and the seed that draws them."""
    known_targets: Targets | None = None
    """Without them, each user has one query, whose history is what training has."""
    fresh: FreshEvents | None = None
    fallback: Array | None = None
    """The fallback's scores, if `train` no longer has the times that they follow from."""
    rules: ListRules = field(default_factory=ListRules)
    overall: Overall | None = None

    @staticmethod
    def of(
        train: Ratings,
        held_out: Mapping[str, Array],
        fresh: Mapping[str, Array],
        threshold: float | None,
        exclude_seen: bool,
        sample: tuple[int, int] | None,
    ) -> Split:
        """From the columns of the targets and of the fresh events. Those that would be empty may be left out."""
        none = np.empty(0)
        rows = Ratings.of(held_out, int(held_out.get("items", none).max(initial=-1)) + 1, train.scale)
        targets = Targets(*(held_out.get(name, none) for name in Targets._fields))
        events = FreshEvents(*(fresh.get(column.name, none) for column in fields(FreshEvents)))
        return Split(train, rows, threshold, exclude_seen, sample, targets, events if len(events.items) else None)

    def recommender(self, model: Model, state: State) -> Recommender:
        return Recommender.of(model, state, self.train, self.exclude_seen, self.fallback, self.rules)

    def is_relevant(self, values: Array) -> Array:
        return np.ones(len(values), bool) if self.threshold is None else values >= np.float32(self.threshold)

    @cached_property
    def targets(self) -> Targets:
        if self.known_targets:
            return self.known_targets
        users, seen = self.held_out.users, self.train.seen
        repeats = among(pair_keys(users, self.held_out.items), pair_keys(seen.users, seen.items))
        return Targets(np.zeros(len(users)), repeats, users < self.train.n_users)

    @cached_property
    def cold_rows(self) -> int:
        return int(np.count_nonzero(~self.targets.has_history | (self.held_out.items >= self.train.n_items)))

    @property
    def parts(self) -> tuple[str, ...]:
        if self.overall:
            return self.overall.parts
        return parts_of(self.cold_rows, len(self.held_out), not self.exclude_seen or self.train.excluded is not None)

    @cached_property
    def is_ranked(self) -> Array:
        """For each held-out user, whether the sample has them."""
        if self.sample is None:
            return np.ones(self.held_out.n_users, bool)
        if self.overall and self.overall.ranked_users is not None and self.train.whole:
            return np.isin(self.train.whole.users[: self.held_out.n_users], self.overall.ranked_users)
        chosen = sampled(self.held_out.users[self.is_relevant(self.held_out.values)], self.sample)
        return np.bincount(chosen, minlength=self.held_out.n_users) > 0

    def relevant_rows(self) -> tuple[Array, dict[str, Array]]:
        """Their users, and how many training rows each one's user and item have."""
        relevant = self.is_relevant(self.held_out.values)
        users = self.held_out.users[relevant]
        return users, training_rows(self.train, users, self.held_out.items[relevant])

    def share(self, part: int, parts: int) -> range:
        """The held-out users in one of so many equal parts."""
        return range(self.held_out.n_users * part // parts, self.held_out.n_users * (part + 1) // parts)

    def blocks(self, users: range, depth: int) -> list[range]:
        """These users, in blocks whose queries are answered together."""
        entries = np.full(len(users), max(depth, ENTRIES_AT_ONCE // USERS_AT_ONCE))
        if self.sample:  # the others get no list, and some models take as long for a few lists as for dozens
            n_rows = np.diff(self.held_out.starts[users.start : users.stop + 1])
            entries = np.where(self.is_ranked[users.start : users.stop], entries, np.minimum(entries, 8 * (1 + n_rows)))
        if self.fresh:
            indices, moments = np.arange(users.start, users.stop + 1), self.targets.moments
            held_out, *histories = (
                s.starts.take(indices, mode="clip") for s in (self.held_out, self.train, self.fresh)
            )
            changes = np.append(0, (np.diff(moments[held_out[0] : held_out[-1]], prepend=np.nan) != 0).cumsum())
            queries = np.diff(changes[held_out - held_out[0]]) + 1
            entries = np.maximum(entries, queries * (depth + np.diff(histories).sum(axis=0)))
        numbers = (entries.cumsum() - entries) // ENTRIES_AT_ONCE
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        return [users[first:end] for first, end in pairwise([*firsts, len(users)])]


@dataclass(eq=False)
class Evidence:
    """Of the held-out `rows` of a block of users. `depth` is the longest list needed."""

    recommender: Recommender
    split: Split
    block: range
    depth: int
    rows: Array | slice
    users: Array
    queries: Array
    """Each row's query, as the recommender knows it."""
    items: Array = field(init=False)
    truth: Array = field(init=False)

    @staticmethod
    def of(recommender: Recommender, split: Split, block: range, depth: int) -> Evidence:
        starts = split.held_out.starts[block.start : block.stop + 1]
        users, rows = (
            np.arange(block.start, block.stop, dtype=np.int32).repeat(np.diff(starts)),
            slice(*starts[[0, -1]]),
        )
        if not split.fresh:
            return Evidence(recommender, split, block, depth, rows, users, users)
        moments = split.targets.moments[rows]
        begins = (np.diff(users, prepend=-1) != 0) | (np.diff(moments, prepend=np.nan) != 0)
        queries = Queries.at(split.train, split.fresh, users[begins], moments[begins])
        return Evidence(recommender.given(queries), split, block, depth, rows, users, begins.cumsum(dtype=np.int32) - 1)

    def __post_init__(self) -> None:
        self.items, self.truth = self.split.held_out.items[self.rows], self.split.held_out.values[self.rows]
        self.relevant = self.split.is_relevant(self.truth)
        # Top-k metrics are averaged over the queries with a relevant row, and then over their users.
        counted = self.relevant & self.sampled
        self.judged, firsts, self.relevant_counts = np.unique(self.queries[counted], True, return_counts=True)
        self.judged_users = self.users[counted][firsts]

    @cached_property
    def sampled(self) -> Array:
        """Which rows are of the users who get lists. For some rankers, one pair's score costs as much as a list."""
        return self.split.is_ranked[self.users]

    def only(self, chosen: Array) -> Evidence:
        """The same answers, as if only these rows were held out."""
        assert isinstance(self.rows, slice)
        rows, users, queries = np.flatnonzero(chosen) + self.rows.start, self.users[chosen], self.queries[chosen]
        return _Part(self.recommender, self.split, self.block, self.depth, rows, users, queries, self, chosen)

    def in_part(self, part: str) -> Array:
        targets = self.split.targets
        return targets.has_history[self.rows] if part == "warm" else targets.repeats[self.rows] == (part == "repeat")

    @property
    def scale(self) -> Scale:
        return self.split.train.scale or (0.0, 1.0)

    @cached_property
    def answers(self) -> tuple[Array, Array]:
        """Each row's rating or score, and whether the fallback gave it. A ranker answers only for the `sampled`."""
        times = self.split.held_out.times
        times = times[self.rows] if len(times) else times
        if self.recommender.predicts_ratings:
            return self.recommender.predict(self.queries, self.items, times)
        rows, scores = self.sampled, np.zeros(len(self.items), np.float32)
        scores[rows], _ = self.recommender.predict(
            self.queries[rows], self.items[rows], times[rows] if len(times) else times
        )
        return scores, self.fell_back

    @cached_property
    def losses(self) -> Array:
        """A ranker's own, of the `sampled` rows."""
        return self.recommender.losses(self.queries[self.sampled], self.items[self.sampled])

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
        return self.recommender.needs_fallback(self.queries)

    @cached_property
    def lists(self) -> Array:
        """A row of items for each judged query, best first."""
        return self.recommender.top(self.judged, self.depth)

    @cached_property
    def hits(self) -> Array:
        """Which entries of `lists` are relevant."""
        wanted = pair_keys(self.queries[self.relevant], self.items[self.relevant])
        return among(pair_keys(self.judged[:, None], self.lists), wanted) & (self.lists != NO_ITEM)


@dataclass(eq=False)
class _Part(Evidence):
    whole: Evidence
    chosen: Array

    @cached_property
    def answers(self) -> tuple[Array, Array]:
        values, fell_back = self.whole.answers
        return values[self.chosen], fell_back[self.chosen]

    @cached_property
    def lists(self) -> Array:
        return self.whole.lists[self.whole.judged.searchsorted(self.judged)]


def sampled(users: Array, sample: tuple[int, int]) -> Array:
    size, seed = sample
    return np.random.default_rng(seed).permutation(np.unique(users))[:size]


def training_rows(train: Ratings, users: Array, items: Array) -> dict[str, Array]:
    """Of each held-out row's user, and of its item."""
    activity = train.starts.take(users + 1, mode="clip") - train.starts.take(users, mode="clip")
    return {"user": activity, "item": np.where(items < train.n_items, train.item_counts.take(items, mode="clip"), 0)}


def among(keys: Array, ordered: Array) -> Array:
    return ordered.take(ordered.searchsorted(keys), mode="clip") == keys if len(ordered) else np.zeros(keys.shape, bool)
