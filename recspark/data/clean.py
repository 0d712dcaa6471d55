"""A dataset's rows as one DataFrame, after its window, its event weights and its filters."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from recspark.data.config import Dataset, Events
from recspark.data.pairs import merged_value
from recspark.data.reading.read import Source, blaming, read_source
from recspark.data.split import Side
from recspark.settings import InputError, seconds_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cleaned:
    """`rows` adds to the sources' columns: the given `side`, the `source`'s number, and whether the row is `kept`.

    Rows that are faulty or filtered out stay in, so that one pass counts everything.
    Data without ratings has a `count`, and events say whether they are `relevant`.
    """

    rows: DataFrame
    sources: list[Source]
    as_of: float | None
    cached: DataFrame
    """To unpersist when done."""


def clean(spark: SparkSession, dataset: Dataset, needs_times: str | None = None) -> Cleaned:
    """`needs_times` names the key that asks for timestamps, if one does."""
    given = {Side.TRAIN: dataset.train, Side.VALIDATION: dataset.validation, Side.TEST: dataset.test}
    sources = {side: read_source(spark, dataset, path) for side, path in given.items() if path or side == Side.TRAIN}
    for source in sources.values():
        log.info("Reading %s: %s", source.name, source.how)
    with blaming(dataset.name):
        rows = _join(sources)
        windowed = next((key for key in ("window", "max_data_age", "as_of") if getattr(dataset, key)), None)
        if key := windowed or needs_times:
            rows = _with_times(rows, key, every_side=bool(windowed))
        as_of = _as_of(rows, dataset) if windowed else None
        if as_of is not None:
            start = as_of - seconds_in(dataset.window) if dataset.window else float("-inf")
            rows = rows.where(
                F.col("timestamp").isNull() | ((F.col("timestamp") > start) & (F.col("timestamp") <= as_of))
            )
        if not all(source.cheap_to_repeat for source in sources.values()):
            rows = rows.persist()
        try:
            return Cleaned(_filter(rows, dataset), list(sources.values()), as_of, rows)
        except BaseException:
            rows.unpersist()
            raise


def _join(sources: dict[Side, Source]) -> DataFrame:
    if len({"rating" in source.rows.columns for source in sources.values()}) > 1:
        raise InputError("; ".join(["only some files have ratings", *(f"{s.name}: {s.how}" for s in sources.values())]))
    parts = (
        source.rows.withColumns({"side": F.lit(side.value), "source": F.lit(n).cast("byte")})
        for n, (side, source) in enumerate(sources.items())
    )
    return reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), parts)


def _with_times(rows: DataFrame, key: str, every_side: bool) -> DataFrame:
    if "timestamp" not in rows.columns:
        raise InputError(f"{key} needs timestamps; if the data has them, set columns: {{timestamp: NAME}}")
    lacking = F.col("timestamp").isNull() & ((F.col("side") == Side.TRAIN.value) | every_side)
    fault = F.when(lacking, F.concat_ws(" | ", "user", F.concat("item", F.lit(f"  (no time, which {key} needs)"))))
    return rows.withColumn("fault", F.coalesce("fault", fault))


def _as_of(rows: DataFrame, dataset: Dataset) -> float:
    limit = dataset.as_of.timestamp() if dataset.as_of else float("inf")
    (newest,) = rows.where(F.col("timestamp") <= limit).agg(F.max("timestamp")).collect()[0]
    if newest is None:
        raise InputError(f"there is no row up to {dataset.as_of}" if dataset.as_of else "there are no rows")
    check_age(dataset, newest)
    return limit if dataset.as_of else newest


def check_age(dataset: Dataset, newest: float) -> None:
    now = dataset.as_of.timestamp() if dataset.as_of else time.time()
    if dataset.max_data_age and now - newest > seconds_in(dataset.max_data_age):
        raise InputError(
            f"the feed has stalled: its newest row is from {datetime.fromtimestamp(newest, UTC):%Y-%m-%d %H:%M} UTC, "
            f"and max_data_age is {dataset.max_data_age}"
        )


def _filter(rows: DataFrame, dataset: Dataset) -> DataFrame:
    kept = F.col("fault").isNull()
    if dataset.events:
        rows = _weigh(rows, dataset.events)
    if "count" in rows.columns:
        kept &= F.col("count") > 0
    if dataset.min_rating is not None:
        if "rating" not in rows.columns:
            raise InputError("min_rating is set, and the data has no ratings")
        pair = Window.partitionBy("user", "item", "side")
        rating = merged_value(rows, kept & F.col("rating").isNotNull(), pair)
        kept &= rating.cast("float") >= F.lit(dataset.min_rating).cast("float")
    rows = rows.withColumn("kept", F.coalesce(kept, F.lit(False)))
    return _k_core(rows, dataset.k_core) if dataset.k_core else rows


def _weigh(rows: DataFrame, events: Events) -> DataFrame:
    others = rows.where(~F.col("event").isin(*events.weights)).groupBy("event").count()
    if unnamed := others.orderBy(F.desc("count"), "event").take(20):
        listed = ", ".join(f"{name!r:.60} ({count:,} rows)" for name, count in unnamed)
        raise InputError(f"events.weights does not name {listed}; a weight of 0 leaves a type out")
    weights = F.create_map(*(F.lit(part) for pair in events.weights.items() for part in pair))
    count = F.col("count") if "count" in rows.columns else F.lit(1.0)
    relevant = F.col("event").isin(*events.relevant or events.weights)
    return rows.withColumns({"count": count * F.try_element_at(weights, "event"), "relevant": relevant}).drop("event")


def _k_core(rows: DataFrame, k: int) -> DataFrame:
    """A given test file has no say in who stays."""
    counted = F.col("kept") & (F.col("side") != Side.TEST.value)
    if "rating" in rows.columns:
        counted &= F.col("rating").isNotNull()
    pairs, size = rows.where(counted).select("user", "item").distinct().localCheckpoint(), -1
    while size != (size := pairs.count()):
        for role in ("user", "item"):
            pairs = pairs.withColumn("n", F.count("*").over(Window.partitionBy(role))).where(F.col("n") >= k).drop("n")
        pairs = pairs.localCheckpoint()
    for role in ("user", "item"):
        core = pairs.select(role, F.lit(True).alias("in_core")).distinct()
        rows = rows.join(core, role, "left").withColumn("kept", F.col("kept") & F.col("in_core").isNotNull())
        rows = rows.drop("in_core")
    return rows
