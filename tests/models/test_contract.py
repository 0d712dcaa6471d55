"""What every registered model must do."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import recspark
from recspark.cluster.als import on_cluster
from recspark.cluster.base import SharedSteps, Training, load_state
from recspark.config.registry import model_class
from recspark.evaluation.evidence import Split
from recspark.evaluation.recommender import Recommender
from recspark.models.base import NO_ANSWER, IterativeModel, Resources
from recspark.models.baselines import Bias, Popularity
from recspark.models.registry import MODELS as REGISTERED
from recspark.storage import Location
from tests.models.saving import saved_in
from tests.samples import dense, fitted, scores, split_of, taste_frame, taste_split

# These need more than ratings. jobs/test_events.py, jobs/test_handover.py and jobs/test_reranker.py cover them.
MODELS = [name for name in REGISTERED if name not in ("buy_again", "precomputed", "reranker")]
# Settings in proportion to a few thousand ratings. Every other model runs on its defaults.
SMALL = {
    "svd": {"learning_rate": 0.02},
    "als": {"factors": 4, "epochs": 5},
    "pmf": {"learning_rate": 0.02},
    "nmf": {"factors": 8, "learning_rate": 0.03},
    "svdpp": {"learning_rate": 0.02},
    "timesvdpp": {"learning_rate": 0.02, "day_speed": 0.05},
    "asvd": {"learning_rate": 0.02},
    "bpr": {"factors": 8},
    "ials": {"factors": 4, "reg": 3},
    "bayes_mf": {"factors": 8, "epochs": 40},
    "user_knn": {"neighbours": 30},
    "item_knn": {"neighbours": 20},
    "minhash_knn": {"neighbours": 30, "rounds": 1},
    "kmeans": {"clusters": 6, "reg": 3},
    "ease": {"reg": 50},
    "next_linear": {"reg": 30},
    "graph_filter": {"rank": 8},
    **{name: {"batch_size": 128, "epochs": 8, "learning_rate": 0.01} for name in ("embedding", "mlp", "ncf")},
    "autoencoder": {"layers": [32], "batch_size": 16, "learning_rate": 0.01},
    "vae": {"factors": 8, "batch_size": 32, "epochs": 20, "learning_rate": 0.02},
    "rbm": {"factors": 16, "batch_size": 32, "learning_rate": 0.03},
    **{
        name: {"factors": 16, "length": 8, "batch_size": 256, "epochs": 12, "temperature": 0.3}
        for name in ("sasrec", "gru4rec", "caser")
    },
}
VARIANTS = {
    "bayes_mf-histories": ("bayes_mf", {"histories": True}),
    "minhash_knn-estimate": ("minhash_knn", {"similarity": "estimate", "rounds": 0}),
    "embedding-biases": ("embedding", {"biases": True}),
    "ncf-negatives": ("ncf", {"negatives": 2}),
    "autoencoder-deep": ("autoencoder", {"over": "users", "layers": [32, 16], "noise": 0.2, "activation": "selu"}),
    "vae-sampled": ("vae", {"negatives": 20}),
    "vae-deep": ("vae", {"layers": [32, 16]}),
    "item_knn-asymmetric": ("item_knn", {"similarity": "asymmetric"}),
    "item_knn-bm25": ("item_knn", {"similarity": "bm25"}),
    "graph_filter-polynomial": ("graph_filter", {"order": 4, "scaled": "low_pass"}),
    **{
        f"{name}-faded": (name, {"half_life": "200d", "history_half_life": "100d"})
        for name in ("user_knn", "item_knn", "slim", "rp3beta", "graph_filter")
    },
    "sasrec-sampled": ("sasrec", {"negatives": 20, "heads": 2, "half_life": "90d", "history_half_life": "90d"}),
    "svd-plain": ("svd", {"biases": False}),
    "als-implicit": ("als", {"implicit": True}),
    "als-plain": ("als", {"biases": False}),
    "als-mllib": ("als", {"engine": "mllib"}),
}
DRAW_NOTHING = {
    "popularity",
    "bias",
    "user_knn",
    "item_knn",
    "ease",
    "slim",
    "rp3beta",
    "transitions",
    "next_linear",
    "sequence_knn",
}
# These find a history's vector or neighbours otherwise than training did, so its list is only as good.
SOLVED = {
    "svd",
    "pmf",
    "nmf",
    "svdpp",
    "timesvdpp",
    "bpr",
    "ials",
    "als",
    "bayes_mf",
    "embedding",
    "autoencoder",
    "minhash_knn",
}
CASES = {
    label: model_class(name)(**SMALL.get(name, {}) | params)
    for label, (name, params) in ({name: (name, {}) for name in MODELS} | VARIANTS).items()
}
TASKS = [label for label, model in CASES.items() if not on_cluster(model)]
EVERY = [pytest.param(label, marks=[] if label in TASKS else pytest.mark.spark) for label in CASES]


def cases(labels):
    """Of each cluster model's variants only some, since their fits are slow."""
    chosen = (label for label in labels if label in TASKS or label in ("als-mllib", "minhash_knn-estimate"))
    return [pytest.param(label, marks=[] if label in TASKS else pytest.mark.spark) for label in chosen]


@pytest.fixture(scope="module")
def train_on_tastes(request, tmp_path_factory):
    """Gives a state and its split. `stretch` multiplies the ratings, and at 0 leaves them out."""

    @cache
    def data(stretch):
        frame = taste_frame().eval(f"rating = rating * {stretch}")
        return request.getfixturevalue("prepared")(dataframe=frame if stretch else frame.drop(columns="rating"))

    def train(label, stretch=1, seed=0):
        model = CASES[label]
        if label in TASKS:
            split = taste_split(stretch) if stretch else without_ratings(taste_split())
            return model.finish(fitted(model, split.train, seed), split.train), split
        spark, folder = request.getfixturevalue("spark"), Location.of(str(tmp_path_factory.mktemp("state")))
        size = data(stretch).summary("test")
        tables = on_cluster(model).fit(Training(spark, data(stretch), "test", size, seed, folder, SharedSteps(folder)))
        return load_state(tables), data(stretch).load("test")

    return cache(train)


def without_ratings(split):
    return Split(*(replace(s, values=np.ones_like(s.values), scale=None) for s in (split.train, split.held_out)), None)


@pytest.fixture(scope="module", params=EVERY)
def trained(request, train_on_tastes):
    return request.param, CASES[request.param], *train_on_tastes(request.param)


def test_it_learns_the_taste_groups(trained):
    """The baselines cannot, so each is held to what it is by definition."""
    label, model, state, split = trained
    train, ours = split.train, scores(model, state, split, "rmse", "ndcg@5")
    if label == "popularity":
        assert ours["ndcg_at_5"] > 0
        counts = np.isfinite(dense(train)).sum(axis=0)
        np.testing.assert_array_equal(model.scorer(state, train).score(np.int32([0, 9])), [counts, counts])
    elif label == "bias":
        design = np.hstack([np.eye(train.n_users)[train.users], np.eye(train.n_items)[train.items]])
        ridge = Ridge(alpha=model.reg, fit_intercept=False).fit(design, train.values - train.values.mean())
        predicted = model.scorer(state, train).predict(train.users, train.items, train.times)
        np.testing.assert_allclose(predicted, train.values.mean() + ridge.predict(design), atol=0.01)
    elif model.predicts_ratings:
        assert ours["rmse"] < 0.75 * scores(Bias(), fitted(Bias(), train), split, "rmse")["rmse"]
    else:
        assert ours["ndcg_at_5"] > 2 * scores(Popularity(), fitted(Popularity(), train), split, "ndcg@5")["ndcg_at_5"]


def test_scores_are_a_fresh_finite_row_for_each_user(trained):
    _, model, state, split = trained
    scorer, users = model.scorer(state, split.train), np.array([3, 7, 100], np.int32)
    first = scorer.score(users)
    assert first.shape == (3, split.train.n_items)
    assert first.dtype == np.float32
    assert (first < np.inf).all()
    kept = first.copy()
    first[:] = NO_ANSWER
    np.testing.assert_array_equal(scorer.score(users), kept)
    np.testing.assert_allclose(scorer.score(users[1:2]), kept[1:2], rtol=1e-4, atol=1e-5)


def test_lists_hold_distinct_unseen_items(trained):
    _, model, state, split = trained
    train = split.train
    recommender = Recommender(model.scorer(state, train), train, model.predicts_ratings)
    for user, items in enumerate(recommender.top(np.arange(train.n_users, dtype=np.int32), 5)):
        assert len(set(items) - {-1} - set(train.items[train.users == user])) == 5


def test_cold_ids_get_the_fallback(trained):
    _, model, state, split = trained
    train = split.train
    cold = split_of([(0, 0, 1)], [(0, train.n_items, 5), (train.n_users, 0, 5)]).held_out
    values = scores(model, state, Split(train, cold, 4), "rmse", "ndcg@5", "rated_ndcg@5")
    assert np.isfinite(list(values.values())).all()
    assert values["fallback_rate"] == (1 if model.predicts_ratings else 0.5)
    assert ("rmse" in values) == model.predicts_ratings


def test_the_state_is_plain_arrays(trained):
    _, model, state, split = trained
    arrays = model.arrays(state)
    assert all(type(array) is np.ndarray and array.dtype.kind in "fiub" for array in arrays.values())
    assert scores(model, arrays, split, "rmse", "ndcg@5") == scores(model, state, split, "rmse", "ndcg@5")


def test_saving_and_loading_changes_no_metric_and_no_list(trained, tmp_path):
    label, model, state, split = trained
    folder = saved_in(tmp_path, VARIANTS.get(label, [label])[0], model, state, split.train)
    loaded, metrics = recspark.load_model(folder), ("rmse", "ndcg@5")
    again = scores(loaded.model, loaded.state, replace(split, train=loaded.train), *metrics)
    assert again == scores(model, state, split, *metrics)
    exported = loaded.recommend(range(split.train.n_users), 5)["item"].astype(int)
    evaluated = Recommender(model.scorer(state, split.train), split.train, False).top(np.arange(split.train.n_users), 5)
    assert exported.tolist() == evaluated[evaluated >= 0].tolist()
    assert list(loaded.recommend([3, "stranger"], 2)["is_fallback"]) == [False, False, True, True]


def as_strangers(trained, folder):
    """Each training user's list, and that of a new user with the same history."""
    label, model, state, split = trained
    train = split.train
    loaded = recspark.load_model(saved_in(folder, VARIANTS.get(label, [label])[0], model, state, train))
    history = pd.DataFrame({"user": train.users, "item": train.items, "rating": train.values})
    history = history.assign(
        user="new " + history["user"].astype(str), timestamp=train.times if len(train.times) else None
    )
    return (
        loaded,
        history,
        loaded.recommend(range(train.n_users), 5),
        loaded.recommend(history["user"].unique(), 5, history=history),
    )


def test_a_training_users_history_gives_a_new_user_their_list(trained, tmp_path):
    label, model, _, split = trained
    _, _, known, new = as_strangers(trained, tmp_path)
    assert new["is_fallback"].mean() == (0 if model.takes_histories else 1)
    if model.takes_histories and label.partition("-")[0] in SOLVED:
        assert ndcg_of(new, split) == pytest.approx(ndcg_of(known, split), rel=0.03)
    elif model.takes_histories:
        np.testing.assert_allclose(new["score"], known["score"], rtol=1e-4, atol=1e-5)
        assert (new["item"] == known["item"]).mean() > 0.999


def test_a_history_gives_predicted_ratings_nearly_as_good_as_training_does(trained, tmp_path):
    _, model, _, split = trained
    if not (model.takes_histories and model.predicts_ratings):
        return
    loaded, history, *_ = as_strangers(trained, tmp_path)
    users, items, truth = split.held_out.users, split.held_out.items, split.held_out.values
    known, new = loaded.predict(users, items), loaded.predict([f"new {user}" for user in users], items, history)
    assert np.sqrt(np.mean((new - truth) ** 2)) < 1.05 * np.sqrt(np.mean((known - truth) ** 2))


def ndcg_of(lists, split):
    held_out = split.held_out
    relevant = held_out.values >= split.threshold
    users, gains = lists["user"].str.removeprefix("new ").astype(int), 1 / np.log2(np.arange(5) + 2)
    hits = np.isin(users * 1000 + lists["item"].astype(int), (held_out.users * 1000 + held_out.items)[relevant])
    counts = np.bincount(held_out.users[relevant], minlength=users.max() + 1)
    found = np.bincount(users, hits * gains[lists["rank"] - 1], len(counts))
    return np.mean(found[counts > 0] / gains.cumsum()[counts[counts > 0].clip(max=5) - 1])


@pytest.mark.parametrize("name", REGISTERED)
def test_every_parameter_has_a_default_and_a_description(name):
    for field in model_class(name).model_fields.values():
        assert field.description
        assert not field.is_required()


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"popularity"}))
def test_the_search_space_holds_valid_values(name):
    kind = model_class(name)
    assert kind.space
    for key, values in kind.space.items():
        assert [getattr(kind(**{key: value}), key) for value in values] == list(values)


@pytest.mark.parametrize("label", cases(label for label in CASES if not CASES[label].needs_ratings))
def test_it_ranks_data_without_ratings(train_on_tastes, label):
    values = scores(CASES[label], *train_on_tastes(label, stretch=0), "rmse", "ndcg@5", "rated_ndcg@5")
    assert "rmse" not in values
    assert values["ndcg_at_5"] > (0.01 if label == "popularity" else 0.15)


@pytest.mark.parametrize("label", cases(CASES))
def test_the_seed_decides_the_result(train_on_tastes, label):
    def is_repeated(seed):
        first, again = train_on_tastes(label)[0], train_on_tastes.__wrapped__(label, seed=seed)[0]
        return all(np.array_equal(again[name], array) for name, array in first.items())

    assert is_repeated(seed=0)
    assert is_repeated(seed=1) == (label.partition("-")[0] in DRAW_NOTHING)


@pytest.mark.parametrize("label", [label for label in TASKS if "epochs" in CASES[label].shared])
def test_a_checkpoint_equals_a_shorter_fit(label):
    model, train = CASES[label], taste_split().train
    assert isinstance(model, IterativeModel)
    states = [copy.deepcopy(c.state) for c in model.model_copy(update={"epochs": 3}).fit(train, Resources())]
    assert len(states) == 3
    for name, array in fitted(model.model_copy(update={"epochs": 2}), train).items():
        np.testing.assert_array_equal(states[1][name], array)


@pytest.mark.parametrize("label", cases(CASES))
def test_the_same_settings_suit_another_scale(train_on_tastes, label):
    model = CASES[label]
    usual, wide = (
        scores(model, *trained, "nmae", "ndcg@5") for trained in (train_on_tastes(label), train_on_tastes(label, 20))
    )
    column = "nmae" if model.predicts_ratings else "ndcg_at_5"
    assert wide[column] == pytest.approx(usual[column], rel=0.05)


@pytest.mark.parametrize("label", TASKS)
def test_a_single_rating_is_enough(label):
    model, split = CASES[label], split_of([(0, 0, 3, 1e9)], [(0, 1, 3), (1, 0, 3)], threshold=3, scale=(3, 3))
    values = scores(model, fitted(model, split.train), split, "rmse", "hit_rate@3")
    assert values["hit_rate_at_3"] == 0.5
    assert values.get("rmse", 0) == 0
