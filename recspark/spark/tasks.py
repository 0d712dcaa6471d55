"""Run Python functions on the executors, as pandas UDFs."""

import gc
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from zipimport import zipimporter

import pandas as pd
from pyspark.resource import ResourceProfile
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

FULL_COLLECTIONS_APART = 1000
"""At Python's default of 10, they take up to half of the time to import torch. Spark runs one after each task."""


def run_tasks[T](
    spark: SparkSession, work: Callable[[int], T], count: int = 1, profile: ResourceProfile | None = None
) -> list[T]:
    """`work(0)` to `work(count - 1)`, each in a Spark task of its own. Results must be small."""

    def udf(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        gc.set_threshold(*gc.get_threshold()[:2], FULL_COLLECTIONS_APART)
        for batch in batches:
            yield pd.DataFrame({"result": [pickle.dumps(work(int(number))) for number in batch["id"]]})
        _shorten_next_task()

    rows = spark.range(count, numPartitions=count).mapInPandas(udf, "result binary", profile=profile).collect()
    if len(rows) < count:  # PySpark takes the end of the JVM's serving thread for the end of the rows
        raise MemoryError("the driver's JVM could not hand over the results; raise --driver-memory")
    return [pickle.loads(row.result) for row in rows]


def run_kernels[T](spark: SparkSession, work: Callable[[int], T], count: int = 1) -> list[T]:
    """As `run_tasks`, for work whose libraries would otherwise start a thread for each of the machine's cores."""
    threads = task_threads(spark)

    def limited(number: int) -> T:
        with threadpool_limits(threads):
            return work(number)

    return run_tasks(spark, limited, count)


def _shorten_next_task() -> None:
    """Between tasks, Spark's worker collects garbage and has every zip importer read its archive again.

    That takes over 0.1 s. Importers are made again on demand, and what is alive after a worker's first
    task is mostly modules, which the collector need never look at again.
    """
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]
    if not gc.get_freeze_count():
        gc.freeze()


def task_cpus(spark: SparkSession) -> float:
    """A task may have a fraction of a core."""
    return float(spark.sparkContext._conf.get("spark.task.cpus", "1"))


def task_threads(spark: SparkSession) -> int:
    return max(1, int(task_cpus(spark)))


def slots(spark: SparkSession) -> int:
    """How many tasks can run at once. It changes as executors come and go."""
    return max(1, int(spark.sparkContext.defaultParallelism / task_cpus(spark)))


def parts_for(spark: SparkSession, size: int, most: int) -> int:
    """How many tasks to cut work of this size into: a multiple of the slots, with less than `most` in each."""
    at_once = slots(spark)
    return at_once * (1 + size // (at_once * most))


def is_local(spark: SparkSession) -> bool:
    """Whether tasks run in the driver's own JVM."""
    return str(spark.sparkContext.master).partition("[")[0] == "local"
