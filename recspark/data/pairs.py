"""Number the ids, and merge the rows of each user and item into one."""

from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F

from recspark.data.prepared import TRAINING_COLUMN, UNRATED, Prepared
from recspark.data.split import Side


def index(rows: DataFrame) -> DataFrame:
    """Number the users, and the items, by the first side that has them and then by hash.

    So the ids in training are always the lowest indices, with no gaps that a later side would leave,
    and a tie that falls to the lower index has nothing to do with the ids' own order.
    """
    rated = rows.where(F.col("rating").isNotNull()) if "rating" in rows.columns else rows
    ids = rated.select("side", F.posexplode(F.array("user", "item")).alias("kind", "id"))
    order = Window.partitionBy("kind").orderBy("side", F.xxhash64("id"), "id")
    firsts = ids.groupBy("kind", "id").agg(F.min("side").alias("side"))
    return firsts.select("kind", "id", (F.row_number().over(order) - 1).alias("index"))


def with_indices(rows: DataFrame, prepared: Prepared) -> DataFrame:
    for role in ("user", "item"):
        ids = prepared.ids(rows.sparkSession, role).withColumnRenamed("id", role)
        rows = rows.join(ids, role).drop(role).withColumnRenamed("index", role)
    return rows


def merge_repeats(rows: DataFrame, any_unrated: bool) -> DataFrame:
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
        present, is_training = within, name in TRAINING_COLUMN.values()
        if any_unrated:
            within &= F.col("rating").isNotNull()
        if "relevant" in rows.columns and not is_training:
            within &= F.col("relevant")
        value = merged_value(rows, within)
        if any_unrated and is_training:
            value = F.coalesce(value, F.max(F.when(present, UNRATED)))
        merged.append(value.cast("float").alias(name))
        if "timestamp" in rows.columns:
            merged.append(F.max(F.when(within, F.col("timestamp"))).alias(f"{name}_time"))
    return rows.groupBy("user", "item").agg(*merged)


def merged_value(rows: DataFrame, within: Column, window: WindowSpec | None = None) -> Column:
    """Events add up. Of ratings the latest wins, the higher at equal times, or their mean without times."""

    def over(aggregate: Column) -> Column:
        return aggregate.over(window) if window else aggregate

    if "rating" not in rows.columns:
        return over(F.sum(F.when(within, F.col("count") if "count" in rows.columns else 1)))
    mean = over(F.avg(F.when(within, F.col("rating"))))
    if "timestamp" not in rows.columns:
        return mean
    timed = F.when(within & F.col("timestamp").isNotNull(), F.struct("timestamp", "rating"))
    return F.coalesce(over(F.max(timed))["rating"], mean)
