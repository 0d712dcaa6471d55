"""Read, clean, split and index a dataset in Spark, and write it for the executors."""

import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

from pyspark.sql import Column, DataFrame, Row, SparkSession, Window
from pyspark.sql import functions as F

from recspark.data.config import Dataset, SplitConfig
from recspark.data.prepared import TRAINING_COLUMN, UNRATED, Prepared
from recspark.data.read import Source, read_dataframe, read_path
from recspark.data.split import Side, random_side
from recspark.data.synthetic import generate
from recspark.settings import InputError
from recspark.storage import Location

log = logging.getLogger(__name__)

ROWS_A_PARTITION = 1_000_000
SUSPECT_ZEROS = 0.05


def prepare(spark: SparkSession, dataset: Dataset, split: SplitConfig, seed: int, folder: Location) -> Prepared:
    sources = _read(spark, dataset, split, seed)
    rows = _join(sources)
    if not all(source.cheap_to_repeat for source, _ in sources):
        rows = rows.persist()
    try:
        rated = rows.where(F.col("rating").isNotNull()) if "rating" in rows.columns else rows
        with ThreadPoolExecutor(1) as background:
            sides = background.submit(_survey, rows, [source for source, _ in sources])
            _index(rated).write.parquet((folder / "ids").for_spark)
        prepared = _describe(dataset, split, sides.result(), folder, rows.columns)
        partitions = max(spark.sparkContext.defaultParallelism, prepared.rows // ROWS_A_PARTITION)
        pairs = _with_indices(rows, prepared).repartition(partitions, "user")
        _merge_repeats(pairs, prepared.unrated > 0).write.parquet(prepared.pairs_folder.for_spark)
    finally:
        rows.unpersist()
    return prepared


def _read(spark: SparkSession, dataset: Dataset, split: SplitConfig, seed: int) -> list[tuple[Source, Column]]:
    """Each source, with the side that its rows fall on."""
    if dataset.train:
        carved = random_side(0 if dataset.validation else split.validation, 0, seed)
        paths = [
            (dataset.train, carved),
            (dataset.validation, F.lit(Side.VALIDATION.value)),
            (dataset.test, F.lit(Side.TEST.value)),
        ]
        return [(read_path(spark, path, dataset), side) for path, side in paths if path]
    if dataset.path:
        source = read_path(spark, dataset.path, dataset)
    elif dataset.synthetic:
        source = read_dataframe(spark, generate(spark, dataset.synthetic), dataset, "generated ratings")
    else:
        source = read_dataframe(spark, dataset.dataframe, dataset, "a DataFrame")
    return [(source, random_side(split.validation, split.test, seed))]


def _join(sources: list[tuple[Source, Column]]) -> DataFrame:
    if len({"rating" in source.rows.columns for source, _ in sources}) > 1:
        raise InputError("; ".join(["only some files have ratings", *(f"{s.name}: {s.how}" for s, _ in sources)]))
    parts = [source.rows.withColumn("side", side) for source, side in sources]
    for source, _ in sources:
        log.info("Reading %s: %s", source.name, source.how)
    return reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), parts)


def _survey(rows: DataFrame, sources: list[Source]) -> dict[Side, Row]:
    """Count and fingerprint each side, and stop at rows that could not be read."""
    rating = F.col("rating") if "rating" in rows.columns else F.lit(1.0)
    time = F.col("timestamp") if "timestamp" in rows.columns else F.lit(None).cast("double")
    content = F.xxhash64("user", "item", rating, time)
    summaries = rows.groupBy("side").agg(
        F.count("fault").alias("faults"),
        F.count(rating).alias("rows"),
        F.count_if(rating.isNull()).alias("unrated"),
        F.count_if(rating == 0).alias("zeros"),
        F.min(rating).alias("low"),
        F.max(rating).alias("high"),
        F.min(time).alias("first"),
        F.max(time).alias("last"),
        F.sum(F.shiftright(content, 32)).alias("hash_sum"),
        F.bit_xor(content).alias("hash_xor"),
    )
    sides = {Side(summary.side): summary for summary in summaries.collect()}
    if any(summary.faults for summary in sides.values()):
        raise InputError("\n".join(filter(None, map(_faults, sources))))
    for side in Side:
        if side not in sides or not sides[side].rows:
            total = sum(summary.rows for summary in sides.values())
            raise InputError(f"the {side.name.lower()} side is empty; the data has {total:,} ratings in all")
    return sides


def _faults(source: Source) -> str | None:
    faults = source.rows.select("fault").dropna()
    examples = "".join(f"\n  {row.fault:.300}" for row in faults.take(5))
    return f"{source.name}: {faults.count():,} bad rows, such as:{examples}" if examples else None


def _describe(
    dataset: Dataset, split: SplitConfig, sides: dict[Side, Row], folder: Location, columns: list[str]
) -> Prepared:
    seen = [sides[Side.TRAIN], sides[Side.VALIDATION]]
    scale = threshold = None
    if "rating" in columns:
        low, high = scale = (min(side.low for side in seen), max(side.high for side in seen))
        zeros = sum(side.zeros for side in seen) / sum(side.rows for side in seen)
        if dataset.zeros is None and low == 0 and high > 1 and zeros > SUSPECT_ZEROS:
            raise InputError(
                f"{dataset.name}: {zeros:.0%} of the ratings are 0, which may mean not rated; "
                "set zeros: unrated or zeros: rating"
            )
        threshold = dataset.relevance_threshold
        if threshold is None:
            threshold = low + 0.75 * (high - low)
    times = [time for side in sides.values() for time in (side.first, side.last) if time is not None]
    content = [(sides[side].rows, sides[side].hash_sum, sides[side].hash_xor) for side in Side]
    return Prepared(
        name=dataset.name,
        folder=folder,
        fingerprint=hashlib.sha256(repr((content, scale)).encode()).hexdigest()[:16],
        rows=sum(side.rows for side in sides.values()),
        unrated=sum(side.unrated for side in sides.values()),
        scale=scale,
        threshold=threshold,
        time_range=(min(times), max(times)) if times else None,
        drop_cold=split.drop_cold,
    )


def _index(rows: DataFrame) -> DataFrame:
    """Number the users, and the items, by the first side that has them and then by hash.

    So the ids in training are always the lowest indices, with no gaps that a later side would leave,
    and a tie that falls to the lower index has nothing to do with the ids' own order.
    """
    ids = rows.select("side", F.posexplode(F.array("user", "item")).alias("kind", "id"))
    order = Window.partitionBy("kind").orderBy("side", F.xxhash64("id"), "id")
    firsts = ids.groupBy("kind", "id").agg(F.min("side").alias("side"))
    return firsts.select("kind", "id", (F.row_number().over(order) - 1).alias("index"))


def _with_indices(rows: DataFrame, prepared: Prepared) -> DataFrame:
    for role in ("user", "item"):
        ids = prepared.ids(rows.sparkSession, role).withColumnRenamed("id", role)
        rows = rows.join(ids, role).drop(role).withColumnRenamed("index", role)
    return rows


def _merge_repeats(rows: DataFrame, any_unrated: bool) -> DataFrame:
    """One row a pair, with its value in train, in validation, in both together, and in test."""
    side = F.col("side")
    parts = {
        "train": side == Side.TRAIN.value,
        "validation": side == Side.VALIDATION.value,
        "refit": side != Side.TEST.value,
        "test": side == Side.TEST.value,
    }
    merged = []
    for name, within in parts.items():
        present = within
        if any_unrated:
            within &= F.col("rating").isNotNull()
        value = _merged_value(rows, within)
        if any_unrated and name in TRAINING_COLUMN.values():
            value = F.coalesce(value, F.max(F.when(present, UNRATED)))
        merged.append(value.cast("float").alias(name))
        if "timestamp" in rows.columns:
            merged.append(F.max(F.when(within, F.col("timestamp"))).alias(f"{name}_time"))
    return rows.groupBy("user", "item").agg(*merged)


def _merged_value(rows: DataFrame, within: Column) -> Column:
    """Events add up. Of ratings the latest wins, the higher at equal times, or their mean without times."""
    if "rating" not in rows.columns:
        return F.sum(F.when(within, 1))
    mean = F.avg(F.when(within, F.col("rating")))
    if "timestamp" not in rows.columns:
        return mean
    timed = F.when(within & F.col("timestamp").isNotNull(), F.struct("timestamp", "rating"))
    return F.coalesce(F.max(timed)["rating"], mean)
