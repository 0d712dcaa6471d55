"""What is checked before any model trains."""

import os
import pickle
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
from pyspark import cloudpickle
from pyspark.sql import SparkSession

from recspark.config.schema import Config
from recspark.data.config import Dataset
from recspark.data.summary import Summary
from recspark.fitting.dispatch import Dispatcher
from recspark.models.base import Model
from recspark.settings import InputError
from recspark.spark.gpus import Placement
from recspark.spark.shipping import ship_package
from recspark.spark.tasks import is_local, run_tasks, slots, task_cpus

FEW_ROWS, TINY_SHARE = 100, 1 / 200
"""A side that a cut in time leaves with less than both, beside the training rows, is taken for an accident."""


def check_executors(spark: SparkSession, config: Config) -> float:
    """Make sure that they can import the models and have the GPUs that are asked for. Returns a task's memory."""
    ship_package(spark)
    memory, cores = _machine() if _runs_this_python(spark) else _ask_executors(spark, config)
    _check_devices(spark, config)
    conf = spark.sparkContext._conf
    at_once = max(1, min(slots(spark), int(int(conf.get("spark.executor.cores", str(cores))) / task_cpus(spark))))
    if limit := conf.get("spark.executor.pyspark.memory"):
        jvm: Any = spark._jvm
        with_unit = f"{limit}m" if limit.isdecimal() else limit
        memory = jvm.org.apache.spark.network.util.JavaUtils.byteStringAsBytes(with_unit)
    return memory / at_once


def _runs_this_python(spark: SparkSession) -> bool:
    """Then the tasks have all that the driver has, and no job need ask them."""
    theirs = Path(shutil.which(spark.sparkContext.pythonExec) or "")
    return is_local(spark) and theirs.parent == Path(sys.executable).parent and theirs.samefile(sys.executable)


def _ask_executors(spark: SparkSession, config: Config) -> tuple[float, int]:
    kinds = {type(grid.models[0]) for grid in config.grids}
    needs, question = {module for kind in kinds for module in kind.needs}, cloudpickle.dumps((_machine, kinds))

    def ask(_: int) -> tuple[float, int] | str:
        """It travels by value and unpickles the rest itself: a worker that cannot may die before it says why."""
        try:
            machine = pickle.loads(question)[0]
        except ImportError as error:
            return str(error)
        return next((f"No module named {module!r}" for module in needs if find_spec(module) is None), machine())

    count = slots(spark)
    answers: list[Any] = spark.sparkContext.parallelize(range(count), count).map(ask).collect()
    if cause := next((answer for answer in answers if isinstance(answer, str)), None):
        raise InputError(
            f"{cause} on the executors; install recspark's requirements there, or send them with --archives"
        )
    return min(answers)


def _machine() -> tuple[float, int]:
    """Its memory, or the container's if that is less, and its cores."""
    files = map(Path, ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"])
    limits = (file.read_text().strip() for file in files if file.exists())
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdecimal, limits))]), os.cpu_count() or 1


def _check_devices(spark: SparkSession, config: Config) -> None:
    models = [(grid.label, model) for grid in config.grids for model in grid.models if model.wants_gpu]
    if models:
        placement = Placement(spark)
        resources = placement.resources(models[0][1], config.seed)

        def lacking(_: int) -> str | None:
            return next((label for label, model in models if model.missing_device(resources())), None)

        if label := run_tasks(spark, lacking, profile=placement.gpu_profile)[0]:
            raise InputError(f"models.{label}.device: cuda is asked for, and the executors have no usable GPU")


def check_data(config: Config, dataset: Dataset, summary: Summary, dispatcher: Dispatcher) -> None:
    data = summary.data
    for stage, counts in summary.stages:
        if not (counts.held_out_rows and counts.training_rows):
            raise InputError(
                f"{data.name}: no {stage} row is left to score; "
                "there are none, or each is also in training, cold under drop_cold, or not a relevant event"
            )
        is_cut_in_time = config.split.method == "time" and not getattr(dataset, stage)
        rows = counts.held_out_rows + counts.dropped_rows + counts.unasked_rows
        if is_cut_in_time and rows < min(FEW_ROWS, TINY_SHARE * counts.training_rows):
            raise InputError(
                f"{data.name}: split.{stage} of {getattr(config.split, stage)} holds {rows} of the rows, against "
                f"{counts.training_rows:,} in training, which is too few to judge by. If a few rows are dated "
                "after the rest, set as_of to the end of the real data; otherwise hold out more"
            )
        if not counts.relevant_rows and any(metric.k for metric in config.metrics):
            raise InputError(
                f"{data.name}: no {stage} rating reaches the relevance_threshold of {data.threshold:g}, "
                "so there is nothing for a top-k list to find"
            )
    for grid in config.grids:
        if data.scale is None and not grid.select_by.k:
            raise InputError(f"models.{grid.label}: it is chosen by {grid.select_by}, and {data.name} has no ratings")
        for model in grid.models:
            needed = dispatcher.memory_of_a_task(model, data)
            if cause := _refusal(model, summary, needed, dispatcher.task_memory):
                raise InputError(f"models.{grid.label}: {cause}")


def _refusal(model: Model, summary: Summary, needed: float, task_memory: float) -> str | None:
    data, size = summary.data, summary.test
    if data.scale is None and model.needs_ratings:
        return f"it predicts ratings, and {data.name} has none"
    if data.time_range is None and model.needs_times:
        return f"it needs timestamps, and {data.name} has none"
    if model.only_repeats and not data.repeats_stay:
        return "it lists only what a user already has, so it needs exclude_seen: false, or a list of event types"
    if cause := model.refusal(size.users, size.items):
        return f"on {data.name}, {cause}"
    if needed > task_memory:
        return (
            f"on {data.name} it needs about {needed / 1e9:.2g} GB, and a task has {task_memory / 1e9:.2g} GB. "
            "Give a task more with spark.task.cpus or spark.executor.pyspark.memory, "
            "or use a model that runs across the cluster: "
            "als, ials, item_knn, rp3beta, transitions, graph_filter or minhash_knn"
        )
    return None
