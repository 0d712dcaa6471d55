"""Each task model's estimate of its memory, against the peak of training and scoring it."""

import tracemalloc
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np
import pytest
from torch import nn, profiler

from recspark.models.base import TaskModel
from recspark.models.deep.base import DeepModel
from recspark.models.deep.custom import as_model
from recspark.models.ratings import Ratings
from recspark.models.registry import MODELS, scoring_class
from tests.samples import fitted

VARIANTS = {
    "bayes_mf-histories": ("bayes_mf", {"histories": True, "factors": 8, "samples": 2}),
    "popularity-recent": ("popularity", {"half_life": "7d"}),
    **{f"{name}-recent": (name, {"half_life": "90d"}) for name in ("buy_again", "ease", "ials", "bpr", "kmeans")},
    **{f"{name}-blocks": (name, {"memory_gb": 3e-4}) for name in ("ease", "next_linear")},
    "item_knn-bm25": ("item_knn", {"similarity": "bm25"}),
    "item_knn-asymmetric": ("item_knn", {"similarity": "asymmetric"}),
    **{
        f"{name}-faded": (name, {"half_life": "200d", "history_half_life": "100d"})
        for name in ("user_knn", "item_knn", "slim", "rp3beta", "graph_filter")
    },
    "ncf-negatives": ("ncf", {"negatives": 4}),
    "autoencoder-users": ("autoencoder", {"over": "users"}),
}
QUICK = {"bayes_mf": {"epochs": 5, "samples": 5}, "rbm": {"factors": 50}, "autoencoder": {"layers": [100]}}


def quick(name, params):
    kind = scoring_class(name)
    epochs = {"epochs": 2} if "epochs" in kind.model_fields else {}
    device = {"device": "cpu"} if issubclass(kind, DeepModel) else {}
    return kind(**epochs | device | QUICK.get(name, {}) | params)


TASKS = {name: (name, {}) for name in MODELS if issubclass(scoring_class(name), TaskModel)}
CASES = {label: quick(*case) for label, case in (TASKS | VARIANTS).items()}


@cache
def ratings_shaped(n_users, n_items, n_ratings):
    random = np.random.default_rng(0)
    users, items = np.divmod(random.choice(n_users * n_items, n_ratings, replace=False), n_items)
    stars = random.choice([1, 3, 4, 5], n_ratings, p=[0.05, 0.25, 0.4, 0.3])
    return Ratings.from_arrays(users, items, stars, random.integers(0, 10**8, n_ratings), (1, 5))


def train_and_score(model, train):
    train = replace(train)  # without what an earlier model had it compute
    scorer, users = model.scorer(model.finish(fitted(model, train), train), train), np.zeros(1, np.int32)
    scorer.score(users)
    scorer.predict(users, users, np.zeros(1))


def peak_of(model, train):
    """tracemalloc sees NumPy's and Numba's arrays, and only torch's profiler sees its tensors."""
    train_and_score(model, train)  # imports, and compiles the kernels that this shape needs
    with profiler.profile(activities=[profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        tracemalloc.start()
        train_and_score(model, train)
        arrays = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return arrays + np.cumsum(changes).max(initial=0)


@pytest.mark.parametrize("shape", [(500, 400, 100_000), (8000, 300, 25_000), (400, 1500, 20_000)], ids=str)
@pytest.mark.parametrize("label", CASES)
def test_the_estimate_is_near_the_peak(label, shape):
    model, train = CASES[label], ratings_shaped(*shape)
    peak, small = peak_of(model, train), 300_000
    assert 0.8 * peak - small < model.memory(*shape) < 1.7 * peak + small


def test_a_custom_module_is_measured_whatever_its_arguments_are_called():
    class Wide(nn.Module):
        def __init__(self, n_users, n_items, rank=1000):
            super().__init__()
            self.users = nn.Embedding(n_users, rank)

    assert as_model(Wide)().memory(10**9, 5, 0) == 16 * 10**12


def test_a_field_called_factors_does_not_move_the_default_estimate():
    class Own(TaskModel):
        factors: int = 1
        fit: ClassVar = None
        scorer: ClassVar = None

    assert Own().memory(1000, 1000, 10**5) == Own(factors=999).memory(1000, 1000, 10**5) > 12 * 10**5
