"""What a cluster model supplies, and how its state reaches the tasks that score it."""

import uuid
from abc import abstractmethod
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from recspark.data import mapped
from recspark.data.prepared import Prepared, Stage
from recspark.data.summary import StageSummary
from recspark.models.base import Model, State
from recspark.storage import Location


@dataclass(frozen=True)
class Training:
    """What a cluster fit is given. `scratch` is a folder of its own, removed when the fit ends."""

    spark: SparkSession
    prepared: Prepared
    stage: Stage
    size: StageSummary
    seed: int
    scratch: Location

    @property
    def rows(self) -> DataFrame:
        """`user`, `item` and `value`."""
        return self.prepared.training_rows(self.spark, self.stage)

    def keep(self, frame: DataFrame) -> DataFrame:
        """Compute a step that is read more than once. Unlike a cache, the copy outlives an executor."""
        folder = self.scratch / uuid.uuid4().hex
        frame.write.parquet(folder.for_spark)
        return self.spark.read.schema(frame.schema).parquet(folder.for_spark_reader)


class ClusterModel(Model):
    """A model that trains as a chain of DataFrame steps."""

    @abstractmethod
    def fit(self, training: Training) -> list[DataFrame]:
        """Train, and return the state as tables.

        A table has a row for each `id` from 0 up. Each of its other columns, of numbers or of equally long
        arrays, becomes an array of that name in the state that `scorer` receives.
        """


def load_state(tables: list[Location]) -> State:
    """Call it on an executor."""
    return {name: array for table in tables for name, array in _load_table(table).items()}


def _load_table(table: Location) -> State:
    def build(allocate: mapped.Allocate) -> None:
        rows, arrays = mapped.count_rows(table), {}
        for batch in mapped.batches(table):
            ids = batch.pop("id")
            for name, column in batch.items():
                if name not in arrays:
                    arrays[name] = allocate(name, (rows, *column.shape[1:]), column.dtype)
                arrays[name][ids] = column

    return mapped.build_once(table, build)
