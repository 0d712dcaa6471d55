"""What is checked before any model trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pyspark.errors import PythonException
from pyspark.sql import SparkSession

from recspark.cluster.tasks import run_tasks, slots
from recspark.data.prepared import STAGES, Prepared
from recspark.data.summary import StageSummary, Summary
from recspark.models.ratings import Ratings
from recspark.runner.config import Config
from recspark.runner.gpus import Placement
from recspark.settings import InputError


def check_executors(spark: SparkSession, config: Config) -> None:
    """Have every slot import the models, and start Numba so that the first fits need not wait for it."""
    kinds = {type(grid.models[0]) for grid in config.grids}

    def start(_: int) -> None:
        Ratings.from_arrays([0], [0], [1.0])
        for module in {module for kind in kinds for module in kind.needs}:
            if find_spec(module) is None:
                raise ModuleNotFoundError(f"No module named {module!r}")

    with _explained():
        run_tasks(spark, start, slots(spark))
        _check_devices(spark, config)


def _check_devices(spark: SparkSession, config: Config) -> None:
    models = [(grid.label, model) for grid in config.grids for model in grid.models if model.wants_gpu]
    if models:
        placement = Placement(spark)
        resources = placement.resources(config.seed)

        def lacking(_: int) -> str | None:
            return next((label for label, model in models if model.missing_device(resources())), None)

        if label := run_tasks(spark, lacking, profile=placement.gpu_profile)[0]:
            raise InputError(f"models.{label}.device: cuda is asked for, and the executors have no usable GPU")


def summarise(spark: SparkSession, data: Prepared) -> Summary:
    """Counting on the executors also shows that they can see the output."""
    with _explained():
        stages = run_tasks(spark, lambda n: StageSummary.of(data, STAGES[n]), len(STAGES))
    return Summary(data, dict(zip(STAGES, stages, strict=True)))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PythonException as error:
        cause = str(error).strip().splitlines()[-1]
        if cause.startswith(("ModuleNotFoundError", "ImportError")):
            raise InputError(f"{cause} on the executors; install recspark and its extras there") from None
        if cause.startswith("FileNotFoundError"):
            raise InputError(cause.partition(": ")[2]) from None
        raise


def check_data(config: Config, summary: Summary) -> None:
    data = summary.data
    for stage, counts in summary.stages.items():
        if not counts.held_out_rows:
            raise InputError(f"{data.name}: every {stage} row is also in training, or cold under drop_cold")
        if not counts.relevant_rows and any(metric.k for metric in config.metrics):
            raise InputError(
                f"{data.name}: no {stage} rating reaches the relevance_threshold of {data.threshold:g}, "
                "so there is nothing for a top-k list to find"
            )
    for grid in config.grids:
        if data.scale is None and any(model.needs_ratings for model in grid.models):
            raise InputError(f"models.{grid.label}: it predicts ratings, and {data.name} has none")
        if data.time_range is None and grid.models[0].needs_times:
            raise InputError(f"models.{grid.label}: it needs timestamps, and {data.name} has none")
        if data.scale is None and not grid.select_by.k:
            raise InputError(f"select_by: {grid.select_by} needs ratings, and {data.name} has none")
        for model in grid.models:
            if cause := model.refusal(summary.stages["test"].users, summary.stages["test"].items):
                raise InputError(f"models.{grid.label} on {data.name}: {cause}")
