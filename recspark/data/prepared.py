"""A prepared dataset: where it is, and how the driver's DataFrames and the executors' arrays get at it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recspark.data import mapped
from recspark.evaluation.evidence import Split
from recspark.models.ratings import Array, Ratings, Scale, arrange
from recspark.storage import Location

Stage = Literal["validation", "test"]
Batch = dict[str, Array]
STAGES: tuple[Stage, ...] = ("validation", "test")
TRAINING_COLUMN = {"validation": "train", "test": "refit"}
UNRATED = float("inf")
"""The training value of a pair that the data has without a rating."""


@dataclass(frozen=True)
class Prepared:
    """Two Parquet tables under `folder`.

    `ids` maps each id to its index. `pairs` has a row for each user and item, with the pair's value in
    `train`, `validation`, `refit` (those two together) and `test`, or null where it is absent.
    """

    name: str
    folder: Location
    fingerprint: str
    rows: int
    """Before repeats are merged."""
    unrated: int
    scale: Scale | None
    threshold: float | None
    time_range: tuple[float, float] | None
    drop_cold: bool

    @property
    def ids_folder(self) -> Location:
        return self.folder / "ids"

    @property
    def pairs_folder(self) -> Location:
        return self.folder / "pairs"

    def ids(self, spark: SparkSession, role: str) -> DataFrame:
        """`id` and `index`, for `role` user or item."""
        ids = spark.read.schema("kind int, id string, index int").parquet(self.ids_folder.for_spark_reader)
        return ids.where(F.col("kind") == ("user", "item").index(role)).drop("kind")

    def training_rows(self, spark: SparkSession, stage: Stage) -> DataFrame:
        """`user`, `item` and `value`, for cluster models."""
        column = TRAINING_COLUMN[stage]
        pairs = spark.read.schema(f"user int, item int, {column} float")
        rows = pairs.parquet(self.pairs_folder.for_spark_reader).toDF("user", "item", "value")
        return rows.where(F.col("value") < UNRATED)

    def load(self, stage: Stage) -> Split:
        """The stage as arrays. Call it on an executor."""
        return _load(self, stage)


def _load(prepared: Prepared, stage: Stage) -> Split:
    training = TRAINING_COLUMN[stage]
    train = _ratings(prepared, training, "rated", lambda batch: np.isfinite(batch[training]))

    def is_warm(batch: Batch) -> Array:
        return (batch["user"] < train.n_users) & (batch["item"] < train.n_items)

    def is_held_out(batch: Batch) -> Array:
        return np.isfinite(batch[stage]) & np.isnan(batch[training]) & (is_warm(batch) | (not prepared.drop_cold))

    if prepared.unrated:
        unrated = _ratings(prepared, training, "unrated", lambda batch: is_warm(batch) & (batch[training] == UNRATED))
        train = replace(train, unrated=unrated)
    return Split(train, _ratings(prepared, stage, "held out", is_held_out), prepared.threshold)


def _ratings(prepared: Prepared, column: str, name: str, wanted: Callable[[Batch], Array]) -> Ratings:
    sources = {"users": "user", "items": "item", "values": column}
    if prepared.time_range:
        sources["times"] = f"{column}_time"

    def batches() -> Iterator[Batch]:
        for batch in mapped.batches(prepared.pairs_folder, [*sources.values(), TRAINING_COLUMN.get(column, column)]):
            keep = wanted(batch)
            yield {name: batch[source][keep] for name, source in sources.items()}

    def build(allocate: mapped.Allocate) -> None:
        counts = np.zeros(mapped.count_rows(prepared.ids_folder), np.int64)
        for batch in batches():
            np.add.at(counts, batch["users"], 1)
        arrange(np.trim_zeros(counts, "b"), batches(), "times" in sources, allocate)

    arrays = mapped.build_once(prepared.pairs_folder, f"{column} {name}", build)
    return Ratings(**arrays, n_items=int(arrays["items"].max(initial=-1)) + 1, scale=prepared.scale, unrated=None)
