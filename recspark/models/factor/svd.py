"""Funk's SVD: matrix factorisation by stochastic gradient descent."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from recspark.models.base import (
    Checkpoint,
    Epochs,
    Factors,
    IterativeModel,
    LearningRate,
    Reg,
    Resources,
    Scorer,
    State,
)
from recspark.models.biases import Biases
from recspark.models.factor.examples import shuffled
from recspark.models.factor.scoring import FactorScorer
from recspark.models.lanes import LANES, aligned, load, prefetch, spread, store, total
from recspark.models.ratings import Array, Ratings

INITIAL_SPREAD = 0.007
LOOKAHEAD = 8


class SVD(IterativeModel):
    """Funk's matrix factorisation by SGD: r = mean + b_u + b_i + p_u . q_i."""

    factors: Factors = 64
    reg: Reg = 0.05
    epochs: Epochs = 40
    learning_rate: LearningRate = 0.007
    biases: bool = True
    """Fit the mean and the two offsets. Without them the rating is the dot product alone."""

    @property
    def cost(self) -> float:
        return self.epochs * (3 + self.factors / 16)

    def fit(self, train: Ratings, resources: Resources) -> Iterator[Checkpoint]:
        random = np.random.default_rng(resources.seed)
        mean = float(train.values.mean(dtype=np.float64)) if self.biases else 0.0
        examples = shuffled(train, (train.values - np.float32(mean)) / np.float32(train.star), random)
        p, q = (
            aligned(INITIAL_SPREAD * random.standard_normal((rows, self.factors), np.float32))
            for rows in (train.n_users, train.n_items)
        )
        user_bias, item_bias = np.zeros(train.n_users, np.float32), np.zeros(train.n_items, np.float32)
        state = {"mean": mean, "users": p, "items": q, "user_bias": user_bias, "item_bias": item_bias}
        rate, reg = np.float32(self.learning_rate), np.float32(self.reg)
        for _ in range(self.epochs):
            error = sgd_epoch(examples, p, q, user_bias, item_bias, rate, rate * self.biases, reg)
            yield Checkpoint(state, loss=error * train.star**2 / len(train))

    def scorer(self, state: State, train: Ratings) -> Scorer:
        biases = Biases(state["mean"], state["user_bias"] * train.star, state["item_bias"] * train.star)
        return FactorScorer(state["users"], state["items"], biases, train.star)


@njit(cache=True)
def sgd_epoch(
    examples: Array,
    p: Array,
    q: Array,
    user_bias: Array,
    item_bias: Array,
    rate: np.float32,
    bias_rate: np.float32,
    reg: np.float32,
) -> float:
    """Take a gradient step for each example. Returns the sum of the squared errors that it met."""
    keep = np.float32(1) - rate * reg
    squared = 0.0
    for n in range(len(examples)):
        u, i = examples[n].user, examples[n].item
        soon = examples[min(n + LOOKAHEAD, len(examples) - 1)]
        product = spread(0)
        for f in range(0, p.shape[1], LANES):
            prefetch(p, soon.user, f)
            prefetch(q, soon.item, f)
            product += load(p, u, f) * load(q, i, f)
        error = examples[n].target - user_bias[u] - item_bias[i] - total(product)
        squared += error * error

        user_bias[u] += bias_rate * (error - reg * user_bias[u])
        item_bias[i] += bias_rate * (error - reg * item_bias[i])
        for f in range(0, p.shape[1], LANES):
            p_u, q_i = load(p, u, f), load(q, i, f)
            store(p, u, f, keep * p_u + rate * error * q_i)
            store(q, i, f, keep * q_i + rate * error * p_u)
    return squared
