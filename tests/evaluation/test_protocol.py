"""The protocol's rules on scoring, in cases small enough to work by hand."""

from dataclasses import replace

import numpy as np
import pytest

from recspark.models.base import NO_ANSWER
from recspark.models.topk import top_k
from tests.samples import Table, TableScorer, scores, split_of, taste_split

RANKER = Table(rates=False)


def catalogue(items, user=1):
    """Training rows that put `items` items in the catalogue."""
    return [(user, item, 3) for item in range(items)]


def descending(users, items):
    return np.tile(-np.arange(items), (users, 1))


def test_a_user_who_rated_the_ten_best_gets_ten_others():
    split = split_of(catalogue(30) + catalogue(10, user=0), [(0, item, 5) for item in range(10, 20)])
    assert scores(RANKER, descending(2, 30), split, "precision@10")["precision_at_10"] == 1


def test_a_perfect_top_ten_of_twenty_relevant_items_scores_one():
    split = split_of([*catalogue(30), (0, 29, 1)], [(0, item, 5) for item in range(20)])
    values = scores(RANKER, descending(2, 30), split, "map@10", "ndcg@10", "recall@10")
    assert (values["map_at_10"], values["ndcg_at_10"], values["recall_at_10"]) == pytest.approx((1, 1, 0.5))


def test_users_that_a_model_does_not_serve_score_zero():
    split = split_of([(user, 1, 3) for user in range(100)], [(user, 0, 5) for user in range(100)])
    table = np.full((100, 2), NO_ANSWER)
    table[0] = 1
    values = scores(RANKER, table, split, "hit_rate@1", "mrr@5", "ndcg@5")
    assert (values["hit_rate_at_1"], values["mrr_at_5"], values["ndcg_at_5"]) == pytest.approx((0.01,) * 3)


def test_a_short_list_is_not_padded_and_precision_divides_by_k():
    split = split_of([*catalogue(3), (0, 2, 1)], [(0, 0, 5), (0, 1, 5)])
    values = scores(RANKER, [[1, NO_ANSWER, 1]] * 2, split, "precision@10", "coverage@10")
    assert (values["precision_at_10"], values["coverage_at_10"]) == (0.1, 1 / 3)


def test_only_users_with_a_relevant_row_are_averaged():
    split = split_of([(0, 1, 3), (1, 1, 3)], [(0, 0, 4), (1, 0, 3.9)])
    assert scores(RANKER, [[1, 0], [NO_ANSWER, 0]], split, "recall@1")["recall_at_1"] == 1


def test_a_cold_item_stays_in_the_denominator():
    split = split_of([*catalogue(2), (0, 1, 3)], [(0, 0, 5), (0, 7, 5)])
    assert scores(RANKER, descending(2, 2), split, "recall@5")["recall_at_5"] == 0.5


def test_a_cold_user_gets_the_popular_items():
    split = split_of([(0, 0, 3), (0, 1, 3), (1, 1, 3)], [(2, 1, 5)])
    values = scores(RANKER, descending(2, 2), split, "hit_rate@1")
    assert (values["hit_rate_at_1"], values["fallback_rate"]) == (1, 1)


def test_the_fallback_rating_is_the_mean_plus_the_known_biases():
    split = split_of([(0, 0, 5), (1, 1, 1)], [(0, 1, 3), (0, 2, 3), (2, 1, 3), (2, 2, 3)])
    bias = 2 / 7  # minimises (2 - 2b)^2 + 5 * 2b^2
    values = scores(Table(), [[0, NO_ANSWER], [0, 0]], split, "mae")
    assert values["mae"] == pytest.approx((0 + bias + bias + 0) / 4, abs=1e-6)
    assert values["fallback_rate"] == 1


def test_errors_pool_all_rows_after_clipping():
    split = split_of([(0, 3, 3), (1, 3, 3)], [(0, 0, 5), (0, 1, 5), (0, 2, 1), (1, 0, 1)])
    assert scores(Table(), [[9, 9, -9, 0], [9, 0, 0, 0]], split, "rmse")["rmse"] == 2


def test_a_rating_at_the_threshold_is_relevant_whatever_its_binary_form():
    split = split_of([(0, 1, 3)], [(0, 0, 3.6)], threshold=3.6)
    assert scores(RANKER, [[1, 0]], split, "recall@1")["recall_at_1"] == 1


@pytest.mark.parametrize("metric", ["rmse", "ndcg@1"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_scores_that_are_not_finite_are_a_divergence(metric, bad):
    with pytest.raises(FloatingPointError, match="diverged"):
        scores(Table(), [[bad, 0]], split_of([(0, 1, 3)], [(0, 0, 5)]), metric)


@pytest.mark.parametrize("seed", range(5))
def test_top_k_is_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    table = random.integers(0, 40, (6, int(random.integers(20, 300)))).astype(np.float32)
    nothing_seen = (np.zeros(7, np.int64), np.zeros(0, np.int32))
    lists = top_k(table.copy(), np.arange(6, dtype=np.int32), *nothing_seen, 15)
    np.testing.assert_array_equal(lists, np.argsort(-table, kind="stable")[:, :15])


def test_under_a_sample_a_ranker_is_asked_about_no_other_user():
    """For a softmax, the loss of one pair costs as much as a list."""
    asked = set()

    class Watched(TableScorer):
        def score(self, users):
            asked.update(users.tolist())
            return super().score(users)

        def losses(self, users, items):
            return self.predict(users, items, np.empty(0))

    class Ranker(Table):
        def scorer(self, state, train):
            return Watched(state)

    split = replace(taste_split(), sample=(20, 0))
    table = np.random.default_rng(0).random((split.train.n_users, split.train.n_items))
    found = scores(Ranker(rates=False), table, split, "ndcg@5", "rated_ndcg@5")
    assert asked == set(np.flatnonzero(split.is_ranked))
    assert found["rated_ndcg_at_5"] == scores(Table(), table, split, "rated_ndcg@5")["rated_ndcg_at_5"]
    rows = split.is_ranked[split.held_out.users]
    assert found["eval_loss"] == pytest.approx(table[split.held_out.users, split.held_out.items][rows].mean())


def test_a_sample_of_users_is_not_spread_over_many_blocks(monkeypatch):
    monkeypatch.setattr("recspark.evaluation.evidence.ENTRIES_AT_ONCE", 2**14)
    monkeypatch.setattr("recspark.evaluation.evidence.USERS_AT_ONCE", 16)
    everyone, sampled = taste_split(), replace(taste_split(), sample=(10, 0))
    users = everyone.share(0, 1)
    assert [len(split.blocks(users, 10)) for split in (everyone, sampled)] == [15, 2]
    assert [user for block in sampled.blocks(users, 10) for user in block] == list(users)
