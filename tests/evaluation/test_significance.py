"""Seeded simulations in which the truth is known."""

import numpy as np
import pytest

from recspark.evaluation import significance
from recspark.evaluation.metrics import Metric

NDCG, RMSE = Metric("ndcg", 10), Metric("rmse")
RUNS = 2000


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(significance, "RESAMPLES", 500)


def lists(random, ease):
    """Most users score zero, and both models find the same users easy. The mean is 0.15."""
    return np.array([(random.random(len(ease)) < ease) * random.random(len(ease)), np.ones(len(ease))])


def errors(random, users):
    """Users differ in their number of rows and in their errors. The RMSE is 1."""
    rows = random.geometric(0.2, users)
    return np.array([random.gamma(4, 0.25, users) * random.chisquare(rows), rows])


@pytest.mark.parametrize(
    ("metric", "truth", "draw"),
    [(NDCG, 0.15, lambda random: lists(random, random.beta(3, 7, 200))), (RMSE, 1, lambda random: errors(random, 200))],
)
def test_intervals_cover_the_truth(metric, truth, draw):
    random = np.random.default_rng(0)
    low, high = np.array([significance.interval(metric, draw(random)) for _ in range(RUNS)]).T
    assert 0.93 <= np.mean((low <= truth) & (truth <= high)) <= 0.97


def test_equal_models_are_seldom_called_different():
    random = np.random.default_rng(0)
    eases = (random.beta(3, 7, 200) for _ in range(RUNS))
    p_values = np.array([significance.p_value(NDCG, lists(random, ease), lists(random, ease)) for ease in eases])
    assert 0.03 <= np.mean(p_values < 0.05) <= 0.07


def test_many_users_are_drawn_in_groups_to_the_same_effect():
    shares = lists(np.random.default_rng(0), np.full(50_000, 0.3))
    low, high = significance.interval(NDCG, shares)
    assert (high - low) / 2 == pytest.approx(1.96 * shares[0].std() / 50_000**0.5, rel=0.1)


def test_pairing_finds_a_small_steady_lead_and_its_lift():
    worse = errors(np.random.default_rng(0), 300)
    better = worse * [[0.99**2], [1]]
    assert significance.p_value(RMSE, better, worse) < 1e-6
    assert significance.p_value(RMSE, worse, worse) == 1
    assert significance.lift(RMSE, better, worse) == pytest.approx([0.01] * 3)


def test_holm():
    assert significance.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
