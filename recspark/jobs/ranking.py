"""Write a saved model's lists, similar items or vectors as files of a table, across the cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from recspark.ids import indices_in
from recspark.models.base import Model
from recspark.results.exported import DataFile, DataFiles
from recspark.serving.files import read_about, read_ids
from recspark.serving.saved import SavedModel
from recspark.settings import InputError
from recspark.spark import mapped
from recspark.spark.tasks import parts_for, run_kernels, run_tasks
from recspark.storage import Location

ENTRIES_AT_ONCE = 2**19
ROWS_A_TASK = 500_000


@dataclass(frozen=True)
class Export:
    """Of the model that is saved in `folder`. `items` limits what a list may hold."""

    spark: SparkSession
    folder: Location
    model: Model
    top: int
    items: pa.Array | None
    label: str
    sweep_id: str
    generated_at: datetime

    def lists(self, files: DataFiles, users: pa.Array | None, why: bool) -> list[DataFile]:
        """By default for every user who has an event that the filters kept."""
        count = self._count("user") if users is None else len(users)
        top, wanted = self.top, self.spark.sparkContext.broadcast((users, self.items))

        def blocks(saved: SavedModel, share: range) -> Iterator[pa.Table]:
            users, items = wanted.value
            names = (saved.users if users is None else users)[share.start : share.stop]
            indices = np.array(share, np.int32) if users is None else indices_in(saved.users, names)
            barred, size = saved.barred(items), ENTRIES_AT_ONCE // top
            for first in range(0, len(names), size):
                yield saved.lists(names[first : first + size], indices[first : first + size], top, barred, why)

        return self._write(files, count, blocks)

    def similar_items(self, files: DataFiles) -> list[DataFile]:
        top, wanted = self.top, self.spark.sparkContext.broadcast(self.items)

        def blocks(saved: SavedModel, share: range) -> Iterator[pa.Table]:
            barred, size = saved.barred(wanted.value), ENTRIES_AT_ONCE // top
            for first in range(0, len(share), size):
                yield saved.similar_items(np.array(share[first : first + size], np.int32), top, barred)

        return self._write(files, self._count("item"), blocks)

    def vectors(self, files: DataFiles) -> list[DataFile]:
        return self._write(
            files, self._count("item"), lambda saved, share: iter([saved.item_vectors()[share.start : share.stop]])
        )

    def _count(self, role: str) -> int:
        audience = read_about(self.folder).get("audience") if role == "user" else None
        return audience or len(read_ids(self.folder, role))

    def _write(
        self, files: DataFiles, count: int, blocks: Callable[[SavedModel, range], Iterator[pa.Table]]
    ) -> list[DataFile]:
        """Each task takes its share of the `count` users or items, and writes one file."""
        folder, model, label = self.folder, self.model, self.label
        parts = parts_for(self.spark, count, ROWS_A_TASK)
        constants = {"sweep_id": self.sweep_id, "generated_at": self.generated_at}

        def stamped(block: pa.Table) -> pa.Table:
            for name, value in constants.items():
                block = block.append_column(name, pa.repeat(value, len(block)))
            return block

        def write(part: int) -> DataFile | str:
            share = range(count * part // parts, count * (part + 1) // parts)
            try:
                return files.write(label, map(stamped, blocks(SavedModel.load(folder, model, mapped.unpacked), share)))
            except InputError as error:
                return str(error)

        written = run_kernels(self.spark, write, parts)
        if refusal := next((each for each in written if isinstance(each, str)), None):
            raise InputError(f"{label}: {refusal}")
        return [each for each in written if isinstance(each, DataFile)]


def lists_of_others(
    spark: SparkSession, files: DataFiles, old: list[DataFile], users: pa.Array | None
) -> list[DataFile]:
    """What stays of the old files when these users, by default all, get new lists."""
    if users is None or not old:
        return []
    replaced = spark.sparkContext.broadcast(users)
    return run_tasks(spark, lambda n: files.without_users(old[n], replaced.value), len(old))
