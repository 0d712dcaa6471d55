"""Small ratings whose structure is known, and ways to train and score on them."""

from collections import deque
from functools import cache

import numpy as np
import pandas as pd

from recspark.evaluation.evaluator import evaluate
from recspark.evaluation.evidence import Split
from recspark.evaluation.metrics import Metric
from recspark.models.base import Model, Resources, Scorer
from recspark.models.ratings import Ratings
from recspark.results.sql import query_output
from recspark.storage import Location


def taste_frame(users=240, items=80, seed=0):
    """Four groups of users. Each mostly rates, and likes, the items of its own group."""
    random = np.random.default_rng(seed)
    user, item = (axis.ravel() for axis in np.indices((users, items)))
    own = user % 4 == item % 4
    stars = 2.2 + 2.2 * own + random.normal(0, 0.3, users)[user] + random.normal(0, 0.4, items)[item]
    rating = np.rint(stars + random.normal(0, 0.3, len(user))).clip(1, 5)
    frame = pd.DataFrame({"user": user, "item": item, "rating": rating})
    frame["timestamp"] = 1_600_000_000 + random.integers(0, 10**7, len(frame))
    return frame[random.random(len(frame)) < np.where(own, 0.7, 0.15)].reset_index(drop=True)


def ratings_of(frame, scale=(1, 5)):
    times = frame.get("timestamp", ())
    return Ratings.from_arrays(frame["user"], frame["item"], frame["rating"], times, scale)


@cache
def taste_split(stretch=1):
    """`stretch` multiplies the ratings and their scale."""
    frame = taste_frame().eval(f"rating = rating * {stretch}")
    held = np.random.default_rng(1).random(len(frame)) < 0.15
    scale = (stretch, 5 * stretch)
    return Split(ratings_of(frame[~held], scale), ratings_of(frame[held], scale), 4 * stretch)


def split_of(train, held_out, threshold=4, scale=(1, 5)):
    """From lists of (user, item, rating)."""
    sides = (Ratings.from_arrays(*zip(*rows, strict=True), scale=scale) for rows in (train, held_out))
    return Split(*sides, threshold)


def dense(ratings):
    """A matrix with NaN where there is no rating."""
    matrix = np.full((ratings.n_users, ratings.n_items), np.nan)
    matrix[ratings.users, ratings.items] = ratings.values
    return matrix


def fitted(model, train, seed=0):
    return deque(model.fit(train, Resources(seed)), maxlen=1)[0].state


def scores(model, state, split, *metrics):
    return evaluate(model, state, split, [Metric.named(name) for name in metrics]).columns()


class TableScorer(Scorer):
    def __init__(self, table):
        self.table = np.array(table, np.float32)

    def score(self, users):
        return self.table[users]


class Table(Model):
    """Its state is its scores."""

    rates: bool = True

    @property
    def predicts_ratings(self):
        return self.rates

    def scorer(self, state, train):
        return TableScorer(state)


def sql(output, text):
    return pd.DataFrame(query_output(Location.of(output), text).to_pylist())


def shop_events(days, users=150, items=60, seed=0):
    """Clicks and purchases on these days of 2026. Users favour a third of the items, and buy some again."""
    random = np.random.default_rng([seed, days[0]])
    user = random.integers(0, users, size := 120 * len(days))
    favourite = (random.zipf(1.5, size) + user // 3) * 3 + user % 3
    item = np.where(random.random(size) < 0.8, favourite, random.integers(0, items, size)) % items
    seconds = random.choice(days, size) * 86_400 + random.integers(0, 86_400, size)
    return pd.DataFrame(
        {
            "customer": [f"c{n}" for n in user],
            "sku": [f"s{n}" for n in item],
            "type": random.choice(["click", "buy"], size, p=[0.7, 0.3]),
            "country": random.choice(["DE", "FR"], size, p=[0.9, 0.1]),
            "event_time": (pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(seconds, "s")).as_unit("us"),
        }
    )
