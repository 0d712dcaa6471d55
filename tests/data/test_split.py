"""Seeded properties of every way to split."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from recspark.data.config import SplitConfig
from recspark.data.split import Side, divide, in_fold
from recspark.settings import InputError
from tests.samples import taste_frame

DAY = 86_400
KEY = ["user", "item", "timestamp"]


def events(seed):
    """Users of very different sizes, repeated pairs, and many rows in each second."""
    random = np.random.default_rng(seed)
    columns = {"user": random.zipf(1.3, 3000) % 400, "item": random.integers(0, 300, 3000)}
    frame = pd.DataFrame(columns).astype(str).assign(timestamp=random.integers(0, 100, 3000) * float(DAY))
    return frame.drop_duplicates().sort_values(KEY, ignore_index=True)


def sides(spark, frame, parts=1, fold=0, with_test=True, **split):
    rows = spark.createDataFrame(frame).repartition(parts).withColumns({"side": F.lit(0), "kept": F.lit(True)})
    divided = in_fold(divide(rows, SplitConfig(**split), 0, with_test, None), fold)
    return divided.toPandas().sort_values(KEY, ignore_index=True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("method", ["random", "per_user", "time", "leave_last", "kfold"])
def test_each_row_has_one_side_whatever_the_order_and_partitioning(spark, method, seed):
    frame = events(seed)
    divided = sides(spark, frame, method=method)
    pd.testing.assert_frame_equal(divided[KEY], frame[KEY])
    assert set(divided["side"]) == set(Side)
    pd.testing.assert_frame_equal(sides(spark, frame.sample(frac=1, random_state=seed), 7, method=method), divided)
    if method in ("random", "per_user", "kfold"):
        assert divided.groupby(["user", "item"])["side"].nunique().max() == 1
    if method in ("per_user", "leave_last"):
        assert divided.groupby("user")["side"].min().max() == Side.TRAIN
    if method in ("time", "leave_last"):
        for _, rows in divided.groupby("user" if method == "leave_last" else lambda _: 0):
            ends = rows.groupby("side")["timestamp"].agg(["min", "max"]).to_numpy()
            assert (ends[1:, 0] >= ends[:-1, 1] + (method == "time")).all()


@pytest.mark.parametrize("spread", [1e-3, 1, 1e4])
def test_a_share_by_time_is_exact(spark, spread):
    frame = pd.DataFrame({"user": "u", "item": "i", "timestamp": 1.6e9 + np.arange(1000) * spread})
    assert sides(spark, frame, method="time", test=0.25)["side"].tolist() == [0] * 650 + [1] * 100 + [2] * 250
    assert sides(spark, frame, with_test=False, method="time")["side"].tolist() == [0] * 900 + [1] * 100


@pytest.mark.parametrize(
    "split", [{"test": "7d"}, {"test": datetime.fromtimestamp(93 * DAY, UTC).date(), "validation": "1970-03-28"}]
)
def test_durations_and_dates(spark, split):
    assert (sides(spark, events(0), **split).groupby("side")["timestamp"].min() / DAY).tolist() == [0, 86, 93]


def test_per_user_takes_its_share_of_every_user(spark):
    frame = taste_frame().astype({"user": str, "item": str})
    divided = sides(spark, frame, method="per_user", test=0.2)
    tested = (divided["side"] == Side.TEST).groupby(divided["user"]).agg(["sum", "size"])
    assert (tested["sum"] - 0.2 * tested["size"]).abs().max() < 1


def test_the_folds_cover_what_is_outside_test_once(spark):
    folds = pd.DataFrame({n: sides(spark, events(0), fold=n, method="kfold", folds=3)["side"] for n in range(3)})
    assert {tuple(sorted(row)) for row in folds.to_numpy()} == {(0, 0, 1), (2, 2, 2)}


def test_ties_in_time_do_not_follow_the_item_id(spark):
    user, item = (axis.ravel().astype(str) for axis in np.indices((200, 5)))
    divided = sides(spark, pd.DataFrame({"user": user, "item": item, "timestamp": 1.0}), method="leave_last")
    assert divided.query("side == 2")["item"].value_counts().between(25, 55).tolist() == [True] * 5


def test_a_split_by_time_needs_every_time(prepared):
    with pytest.raises(InputError, match=r"split\.method time needs timestamps"):
        prepared(dataframe=taste_frame().drop(columns="timestamp"), split={"method": "time"})
    frame = taste_frame()
    with pytest.raises(InputError, match=r"1 bad rows(.|\n)*no time"):
        prepared(dataframe=frame.assign(timestamp=frame["timestamp"].where(frame.index > 0)), split={"method": "time"})


def test_the_threshold_is_taken_before_any_filter(prepared):
    data = prepared(dataframe=taste_frame(), min_rating=4)
    assert (data.scale, data.threshold, data.rows) == ((1, 5), 4, (taste_frame()["rating"] >= 4).sum())
