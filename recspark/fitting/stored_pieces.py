"""Pieces that lie in files of the run's scratch folder. Each visit to them is a Spark stage with a task for each.

Work and results travel through files too, so the driver's JVM carries no array, and a lost task is simply run again.
"""

import pickle
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from pyspark import cloudpickle
from pyspark.sql import SparkSession

from recspark.models.pieces import Pieces
from recspark.serving.arrays import read_arrays, write_arrays
from recspark.spark import mapped
from recspark.spark.tasks import run_kernels
from recspark.storage import Location


@dataclass
class Stages:
    spark: SparkSession
    folder: Location
    faults: list[Exception] = field(default_factory=list)
    """What ended a stage, in case a caller has passed it over."""

    def run[R](self, work: Callable[[int], R], count: int) -> list[Location]:
        """The files of `work(0)` to `work(count - 1)`."""
        order, *results = self.new_files(1 + count)
        write(order, work)
        try:
            run_kernels(self.spark, lambda number: write(results[number], read(order)(number)), count)
        except Exception as error:
            self.faults.append(error)
            raise
        finally:
            order.remove()
        return results

    def results[R](self, work: Callable[[int], R], count: int) -> Iterator[R]:
        for file in self.run(work, count):
            yield read(file, on_driver=True)
            file.remove()

    def new_files(self, count: int) -> list[Location]:
        return [self.folder / f"{uuid.uuid4().hex}.npz" for _ in range(count)]


@dataclass
class StoredPieces[T](Pieces[T]):
    """In a task it has no `stages`, and visits the pieces itself."""

    load: Callable[[int], T]
    count: int
    n_users: int
    n_items: int
    stages: Stages | None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"stages": None}

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> T:
        return self.load(number)

    def map[U](self, work: Callable[[T], U]) -> StoredPieces[U]:
        load = self.load
        return self._loading(lambda number: work(load(number)))

    def kept(self) -> StoredPieces[T]:
        assert self.stages
        return self._loading(partial(_read_one, self.stages.run(self.load, self.count)))

    def gather[R](self, work: Callable[[T], R]) -> Iterator[R]:
        return self.stages.results(self.map(work).load, self.count) if self.stages else map(work, self)

    def first[R](self, work: Callable[[T], R]) -> R:
        (result,) = replace(self, count=1).gather(work)
        return result

    def by_item[U, V](self, cut: Callable[[T, list[range]], list[U]], join: Callable[[list[U]], V]) -> Pieces[V]:
        assert self.stages
        count, n_items, load = self.count, self.n_items, self.load
        ranges = [range(n_items * n // count, n_items * (n + 1) // count) for n in range(count)]
        files = [self.stages.new_files(count) for _ in range(count)]

        def send(piece: int) -> None:
            for file, part in zip(files[piece], cut(load(piece), ranges), strict=True):
                write(file, part)

        self.stages.run(send, count)
        joined = self._loading(lambda number: join([read(of_piece[number]) for of_piece in files])).kept()
        for file in (file for of_piece in files for file in of_piece):
            file.remove()
        return joined

    def _loading[U](self, load: Callable[[int], U]) -> StoredPieces[U]:
        return StoredPieces(load, self.count, self.n_users, self.n_items, self.stages)


def write(file: Location, value: object) -> None:
    """Its arrays are kept apart from the pickle, so that a reader maps them and reads only what it uses."""
    buffers = list[pickle.PickleBuffer]()
    parts = [cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffers.append), *(each.raw() for each in buffers)]
    write_arrays(file, {str(number): np.frombuffer(part, np.uint8) for number, part in enumerate(parts)})


def read(file: Location, on_driver: bool = False) -> Any:
    arrays = read_arrays(file) if on_driver else read_arrays(file, mapped.unpacked)
    return pickle.loads(arrays["0"].data, buffers=[arrays[str(number)].data for number in range(1, len(arrays))])


def _read_one(files: list[Location], number: int) -> Any:
    return read(files[number])
