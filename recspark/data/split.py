"""Give each row a side. No side depends on the order or the placement of the rows."""

import math
from datetime import datetime
from enum import IntEnum

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from recspark.data.config import SplitConfig
from recspark.settings import seconds_in

BUCKET_SECONDS = 2**16
BUCKETS = 4096


class Side(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


def uniform(*keys: Column | str) -> Column:
    """A number in (0, 1) that follows from the keys alone."""
    return (F.shiftrightunsigned(F.xxhash64(*keys), 12) + 0.5) / 2**52


def divide(rows: DataFrame, split: SplitConfig, seed: int, with_test: bool, end: float | None) -> DataFrame:
    """Carve validation, and test if wanted, from the kept rows on the training side. Durations count from `end`."""
    is_free = F.col("kept") & (F.col("side") == Side.TRAIN.value)
    draw, test = uniform(F.lit(seed), "user", "item"), split.test if with_test else 0.0
    user = Window.partitionBy("user", "kept", "side")
    match split.method:
        case "random":
            in_test, held_out = draw < test, draw < test + split.validation
        case "kfold":
            in_test = held_out = draw < test
            rows = rows.withColumn("fold", F.floor(uniform(F.lit(seed), "item", "user", F.lit("fold")) * split.folds))
        case "per_user":
            # Shares are rounded by a draw, so that they hold overall even where users have few rows.
            rows = rows.withColumn("place", F.dense_rank().over(user.orderBy(draw, "item")))
            size, rounding = F.max("place").over(user), uniform(F.lit(seed), "user")
            in_test, held_out = (
                F.col("place") <= F.least(size * share + rounding, size - 1)
                for share in (test, test + split.validation)
            )
        case "leave_last":
            rows = rows.withColumn("place", F.dense_rank().over(user.orderBy(F.desc("timestamp"), draw, "item")))
            spare = F.max("place").over(user) - 1
            in_test, held_out = (F.col("place") <= F.least(F.lit(n), spare) for n in (+with_test, with_test + 1))
        case "time":
            times = rows.where(is_free).select("timestamp")
            in_test, held_out = (F.col("timestamp") > cut for cut in _cuts(times, split, with_test, end))
    side = F.when(~is_free, F.col("side")).when(in_test, Side.TEST.value).when(held_out, Side.VALIDATION.value)
    return rows.withColumn("side", side.otherwise(Side.TRAIN.value)).drop("place")


def in_fold(rows: DataFrame, fold: int) -> DataFrame:
    """With that fold as validation, if the rows have folds."""
    if "fold" not in rows.columns:
        return rows
    is_held_out = (F.col("side") == Side.TRAIN.value) & (F.col("fold") == fold)
    return rows.withColumn("side", F.when(is_held_out, Side.VALIDATION.value).otherwise(F.col("side"))).drop("fold")


def _cuts(times: DataFrame, split: SplitConfig, with_test: bool, end: float | None) -> tuple[float, float]:
    """The last moments before test and before validation. Rows of one moment stay together."""
    total, newest = times.agg(F.count("*"), F.max("timestamp")).collect()[0]
    if not total:
        return math.inf, math.inf

    def cut(size: float | str | datetime, before: float) -> float:
        if isinstance(size, datetime):
            return math.nextafter(size.timestamp(), -math.inf)
        if isinstance(size, str):
            return before - seconds_in(size)
        first = _nth_latest(times.where(F.col("timestamp") <= before), max(1, round(size * total)), BUCKET_SECONDS)
        return math.nextafter(first, -math.inf)

    last = end if with_test and end is not None else newest
    test = cut(split.test, last) if with_test else last
    return test, cut(split.validation, test)


def _nth_latest(times: DataFrame, n: int, width: float) -> float:
    """Exact, unlike Spark's approximate quantile, and without a sort: each pass narrows it to one bucket."""
    time = F.col("timestamp")
    buckets = times.groupBy(F.floor(time / width)).agg(F.min(time), F.max(time), F.count("*")).collect()
    for _, first, last, count in sorted(buckets, reverse=True):
        if n > count:
            n -= count
        else:
            return (
                first
                if first == last
                else _nth_latest(times.where(time.between(first, last)), n, (last - first) / BUCKETS)
            )
    return -math.inf
