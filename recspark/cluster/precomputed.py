"""Read another system's lists, and put them in a dataset's indices."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recspark.cluster.base import ClusterModel, Training
from recspark.data.config import Dataset
from recspark.data.reading.read import blaming, read_source
from recspark.models.base import NO_ITEM
from recspark.models.lists import Lists
from recspark.settings import InputError, digest, parse
from recspark.storage import Location


class Precomputed(Lists, ClusterModel):
    def input_version(self, spark: SparkSession) -> str:
        rows = self._rows(spark)
        content = F.xxhash64("user", "item", "rating")
        with blaming(self.path or self.table):
            count, places, fault, *hashes = rows.agg(
                F.count("rating"),
                F.count_distinct("user", "rating"),
                F.min("fault"),
                F.sum(F.shiftright(content, 32)),
                F.bit_xor(content),
            ).collect()[0]
            if fault or not count:
                raise InputError(f"a row cannot be read: {fault}" if fault else "it holds no lists")
            if places < count:
                raise InputError(
                    "a user has two items at one rank; if it holds several sets of lists, pick one with where"
                )
        return digest(count, hashes)

    def fit(self, training: Training) -> list[Location]:
        spark, size = training.spark, training.size
        rows = self._rows(spark).where(F.col("rating").isNotNull())
        for role, known in (("user", size.users), ("item", size.items)):
            ids = training.prepared.ids(spark, role).where(F.col("index") < known)
            rows = rows.join(ids.toDF(role, f"{role}_index"), role)
        best = rows.groupBy("user_index", "item_index").agg(F.min("rating").alias("rank"))
        ordered = F.sort_array(F.collect_list(F.struct("rank", "item_index")))["item_index"]
        lists = best.groupBy(F.col("user_index").alias("id")).agg(ordered.alias("lists"))
        lists = training.read(training.save(lists), lists.schema)
        width = lists.agg(F.max(F.size("lists"))).collect()[0][0] or 1
        padded = F.concat(F.coalesce("lists", F.array().cast("array<int>")), F.array_repeat(F.lit(NO_ITEM), width))
        everyone = spark.range(size.users).join(lists, "id", "left")
        return [training.save(everyone.select("id", F.slice(padded, 1, width).alias("lists")))]

    def _rows(self, spark: SparkSession) -> DataFrame:
        """The rank is read as a rating."""
        columns = {role.replace("rank", "rating"): name for role, name in ({"rank": "rank"} | self.columns).items()}
        keys = {"path": self.path, "table": self.table, "where": self.where, "columns": columns | {"timestamp": None}}
        return read_source(spark, parse(Dataset, {"name": "lists", "zeros": "rating", **keys}, "precomputed")).rows
