"""Kernels against plain, slow statements of their equations."""

import numpy as np
import pytest

from recspark.models.biases import damped_biases
from recspark.models.factor.examples import shuffled
from recspark.models.factor.svd import sgd_epoch
from recspark.models.lanes import aligned
from recspark.models.ratings import Ratings
from tests.samples import ratings_of, taste_frame


@pytest.mark.parametrize("factors", [1, 16, 21])
def test_sgd_follows_funks_rule(factors):
    train, random = ratings_of(taste_frame(30, 20)), np.random.default_rng(0)
    examples = shuffled(train, train.values - 3, random)
    p, q = random.normal(0, 0.1, (30, factors)), random.normal(0, 0.1, (20, factors))
    b, c, rate, reg, squared = np.zeros(30), np.zeros(20), 0.05, 0.1, 0
    fast = [aligned(p), aligned(q), b.astype(np.float32), c.astype(np.float32)]
    for u, i, target in examples:
        error = target - b[u] - c[i] - p[u] @ q[i]
        squared += error**2
        b[u] += rate * (error - reg * b[u])
        c[i] += rate * (error - reg * c[i])
        p[u], q[i] = p[u] + rate * (error * q[i] - reg * p[u]), q[i] + rate * (error * p[u] - reg * q[i])

    assert sgd_epoch(examples, *fast, *np.float32([rate, rate, reg])) == pytest.approx(squared, rel=1e-4)
    for got, expected in zip(fast, [aligned(p), aligned(q), b, c], strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4)


@pytest.mark.parametrize("items", [700, 400_000])
def test_shuffling_keeps_every_row_once(items):
    random = np.random.default_rng(0)
    users, columns = np.divmod(random.choice(1500 * items, 20_000, replace=False), items)
    train = Ratings.from_arrays(users, columns, random.random(20_000))
    examples = shuffled(train, train.values, random)
    assert sorted(examples.tolist()) == list(zip(train.users, train.items, train.values, strict=True))
    assert (np.diff(examples["user"].astype(int)) < 0).mean() > 0.25


def test_damped_biases_solve_the_ridge_problem():
    train = ratings_of(taste_frame(40, 24))
    design = np.hstack([np.eye(40)[train.users], np.eye(24)[train.items]])
    exact = np.linalg.solve(design.T @ design + 5 * np.eye(64), design.T @ (train.values - train.values.mean()))
    biases = damped_biases(train.starts, train.items, train.values, 24, 5)
    np.testing.assert_allclose(np.concatenate([biases.user, biases.item]), exact, atol=0.01)


def test_rows_are_arranged_by_user_and_item():
    ratings = Ratings.from_arrays([2, 0, 2, 0], [3, 1, 0, 0], [1, 2, 3, 4], [10, 20, 30, 40])
    assert ratings.starts.tolist() == [0, 2, 2, 4]
    assert ratings.items.tolist() == [0, 1, 0, 3]
    assert ratings.values.tolist() == [4, 2, 3, 1]
    assert ratings.times.tolist() == [40, 20, 30, 10]
