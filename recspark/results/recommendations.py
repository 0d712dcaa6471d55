"""The `recommendations` table. Tasks write its files, and the driver commits them."""

import json
import time
import uuid
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from recspark.results.schemas import RECOMMENDATIONS
from recspark.results.tables import Table, retry
from recspark.storage import Location

_PARTITIONS = ["dataset", "model"]
_IN_FILES = pa.schema({name: kind for name, kind in RECOMMENDATIONS.items() if name not in _PARTITIONS})


class Part(NamedTuple):
    name: str
    size: int
    rows: int


def open_table(output: Location) -> Table:
    return Table(output / "recommendations", RECOMMENDATIONS, _PARTITIONS)


def write_part(table: Location, blocks: Iterable[pa.Table], sweep_id: str, now: datetime) -> Part:
    """The file's name is random, so neither a label nor a task that runs twice can steer it."""
    file, rows = table / f"part-{uuid.uuid4().hex}.parquet", 0
    with file.writing() as stream, pq.ParquetWriter(stream, _IN_FILES) as writer:
        for block in blocks:
            constants = (pa.repeat(value, len(block)) for value in (sweep_id, now))
            writer.write_table(pa.table([*block.columns, *constants], _IN_FILES.names).cast(_IN_FILES))
            rows += len(block)
    return Part(file.name, file.info().size, rows)


def replace_lists(table: Table, dataset: str, label: str, parts: list[Part]) -> None:
    """In one commit. Files that left the table a week ago, or that a killed export left, are then deleted."""
    values, now = dict(zip(_PARTITIONS, (dataset, label), strict=True)), int(time.time() * 1000)
    added = [AddAction(p.name, p.size, values, now, True, json.dumps({"numRecords": p.rows})) for p in parts]

    def commit() -> None:
        table.delta.update_incremental()
        old = [(name, "=", value) for name, value in values.items()]
        table.delta.create_write_transaction([*added], "overwrite", table.delta.schema(), _PARTITIONS, old)

    retry(commit)
    retry(lambda: table.delta.vacuum(dry_run=False, full=True))
