"""A fit that is cut into pieces across the cluster gives what it gives in one task."""

from dataclasses import replace

import numpy as np
import pytest

import recspark
from recspark.config.registry import model_class
from recspark.evaluation.metrics import Metric
from recspark.fitting.dispatch import WORTH_SPREADING, Dispatcher
from recspark.results.per_user import shares_name, shares_of
from recspark.serving.arrays import into_memory
from recspark.spark import mapped
from recspark.spark.tasks import run_tasks
from recspark.storage import Location
from recspark.tuning.trials import Fit, Trial
from tests.samples import shop_events, taste_frame

METRICS = tuple(map(Metric.named, ["ndcg@5", "novelty@5", "coverage@5", "rmse"]))
FADED = {"half_life": "60d", "history_half_life": "40d"}
CASES = {
    "als": ("als", {"factors": 4, "epochs": 2}),
    "ials": ("ials", {"factors": 4, "reg": 3, "epochs": 2, **FADED}),
    "pearson": ("item_knn", {"neighbours": 12, "normalise": "zscore", "half_life": "60d"}),
    "bm25": ("item_knn", {"neighbours": 12, "similarity": "bm25", **FADED}),
    "rp3beta": ("rp3beta", {"neighbours": 12}),
    "transitions": ("transitions", {"neighbours": 12, **FADED}),
    "graph_filter": ("graph_filter", {"rank": 4, "order": 2}),
}


@pytest.fixture(scope="module", autouse=True)
def _small_shards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recspark.data.gather._shard_count", lambda *_: 3)
        yield


@pytest.fixture(scope="module")
def ratings(prepared):
    return prepared({"method": "time", "refresh": "1d", "sample_users": 100}, dataframe=taste_frame(items=30))


def fit_of(data, name, params):
    return Fit((Trial(data, name, name, "1", model_class(name)(**params), METRICS, METRICS[0], 0),), "test")


def assert_same_in_pieces(spark, folder, fit):
    found, stored = [], []
    for pieces in (1, 2):
        output = Location.of(folder / str(pieces))
        (outcome,) = Dispatcher(spark, output, output / "scratch", None).run([replace(fit, pieces=pieces)]).values()
        assert outcome.status == "ok", outcome.error
        saved = recspark.load_model(str(output / fit.lead.saved_name))
        shares = shares_of(output, shares_name(fit.lead.id, 0), METRICS[0])
        found.append((dict(outcome.scores), shares, saved.recommend([*saved.users.to_pylist()[:20], "new"], 3)))
        stored.append(into_memory(output / fit.lead.saved_name / "arrays.npz"))
    assert stored[1].keys() == stored[0].keys()
    for name in (name for name in stored[0] if not name.startswith(("state_", "fallback"))):
        np.testing.assert_array_equal(stored[1][name], stored[0][name], name, strict=True)
    (whole, whole_shares, whole_lists), (cut, cut_shares, cut_lists) = found
    groups = [
        {(s["by"], s["rows_from"], s["metric"]): s["value"] for s in each.pop("segments")} for each in (whole, cut)
    ]
    assert groups[1] == pytest.approx(groups[0], abs=2e-3)
    del whole["segment_sizes"], cut["segment_sizes"]
    assert cut == pytest.approx(whole, abs=1e-3)
    np.testing.assert_allclose(cut_shares, whole_shares, atol=1e-3)
    np.testing.assert_allclose(cut_lists["score"], whole_lists["score"], rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("label", CASES)
def test_pieces_give_the_scores_and_the_saved_model_of_one_task(spark, ratings, tmp_path, label):
    assert_same_in_pieces(spark, tmp_path, fit_of(ratings, *CASES[label]))


def test_so_do_weighted_events_with_repeats_and_blocked_pairs(spark, prepared, tmp_path):
    frame = shop_events(range(40))
    frame[:300].to_csv(tmp_path / "blocked.csv", index=False, columns=["customer", "sku"])
    events, rules = (
        {"column": "type", "weights": {"click": 1, "buy": 4}},
        {"block": {"path": str(tmp_path / "blocked.csv")}},
    )
    data = prepared(
        {"method": "time", "refresh": "event"}, dataframe=frame, events=events, exclude_seen=["buy"], rules=rules
    )
    assert_same_in_pieces(spark, tmp_path, fit_of(data, "transitions", {"half_life": "9d"}))


def test_no_task_loads_the_whole_split(spark, ratings, tmp_path):
    fit, output = fit_of(replace(ratings, name="never whole"), "transitions", {}), Location.of(tmp_path)

    def mapped_splits(_):
        return len(list(mapped._root().glob("*/train.items")))

    before = run_tasks(spark, mapped_splits)
    (outcome,) = Dispatcher(spark, output, output / "scratch", None).run([replace(fit, pieces=2)]).values()
    assert outcome.status == "ok"
    assert run_tasks(spark, mapped_splits) <= before


def test_a_fit_is_cut_when_a_task_is_too_small_or_slots_are_idle(spark, ratings, tmp_path):
    folder, ials, svd = Location.of(tmp_path), fit_of(ratings, "ials", {}), fit_of(ratings, "svd", {})
    roomy, tight = (Dispatcher(spark, folder, folder, None, memory) for memory in (1e9, 1e5))
    assert [roomy.place(ials).pieces, roomy.place(ials, 2).pieces, tight.place(ials).pieces] == [1, 1, 3]
    assert tight.place(svd).pieces == tight.place(fit_of(ratings, "als", {"engine": "mllib"})).pieces == 1

    many = replace(ratings, rows=int(WORTH_SPREADING))
    ials, ease = fit_of(many, "ials", {}), fit_of(many, "ease", {})
    assert [roomy.place(ials).pieces, roomy.place(ials, 2).pieces] == [1, 2]
    assert (roomy.place(ease, 2).pieces, roomy.place(ease, 2).slots) == (1, 2)
