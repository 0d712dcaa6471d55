"""Parquet turned into arrays on an executor's disk, which all of its tasks map into memory and share."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from pyspark import SparkFiles

from recspark.models.ratings import Array
from recspark.storage import Location

Allocate = Callable[[str, tuple[int, ...], Any], Array]
ROWS_AT_ONCE = 2**18


def build_once(key: Location, build: Callable[[Allocate], None]) -> dict[str, Array]:
    """The arrays that `build` allocates and fills. The first task to ask runs it, and the others wait."""
    folder = _folder(key)
    folder.parent.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            draft.mkdir(exist_ok=True)
            build(
                lambda name, shape, kind: np.asarray(
                    np.lib.format.open_memmap(draft / name, "w+", kind, shape)
                )
            )
            draft.rename(folder)
    # Copy-on-write: a model that writes to its input harms no other process.
    return {file.name: np.asarray(np.load(file, mmap_mode="c")) for file in folder.iterdir()}


def discard(key: Location) -> None:
    """Free the disk early. Tasks that have the arrays open keep them, and later ones build them again."""
    folder = _folder(key)
    if folder.exists():
        with FileLock(folder.with_suffix(".lock")):
            shutil.rmtree(folder, ignore_errors=True)


def _folder(key: Location) -> Path:
    """Spark removes this folder when the application ends."""
    name = hashlib.sha256(key.address.encode()).hexdigest()[:24]
    return Path(SparkFiles.getRootDirectory(), "recspark-arrays", name)


def count_rows(table: Location) -> int:
    return sum(file.metadata.num_rows for file in _open(table))


def batches(table: Location, columns: list[str] | None = None) -> Iterator[dict[str, Array]]:
    """Null numbers come as NaN, and lists of one length as rows of a matrix."""
    for file in _open(table):
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False):
            yield {name: _to_numpy(batch[name]) for name in batch.schema.names}


def _open(table: Location) -> Iterator[pq.ParquetFile]:
    if not (files := table.files()):
        raise FileNotFoundError(
            f"this executor cannot see {table}; on a cluster, output must be shared storage"
        )
    for file in files:
        system, path = file.for_arrow()
        yield pq.ParquetFile(path, filesystem=system)


def _to_numpy(column: pa.Array) -> Array:
    if pa.types.is_list(column.type):
        return column.flatten().to_numpy().reshape(len(column), -1)
    return column.to_numpy(zero_copy_only=False)
