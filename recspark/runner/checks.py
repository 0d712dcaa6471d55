"""What is checked after the data is prepared and before any model trains."""

from pyspark.errors import PythonException
from pyspark.sql import SparkSession

from recspark.data.prepared import STAGES, Prepared
from recspark.data.summary import StageSummary, Summary
from recspark.runner.config import Config
from recspark.runner.tasks import run_tasks
from recspark.settings import InputError


def summarise(spark: SparkSession, data: Prepared) -> Summary:
    """Counting on the executors also shows that they have the package and can see the output."""
    try:
        stages = run_tasks(spark, lambda n: StageSummary.of(data, STAGES[n]), len(STAGES))
    except PythonException as error:
        cause = str(error).strip().splitlines()[-1]
        if cause.startswith(("ModuleNotFoundError", "ImportError")):
            raise InputError(f"{cause} on the executors; install recspark where they run") from None
        if cause.startswith("FileNotFoundError"):
            raise InputError(cause.partition(": ")[2]) from None
        raise
    return Summary(data, dict(zip(STAGES, stages, strict=True)))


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
        if data.scale is None and any(model.predicts_ratings for model in grid.models):
            raise InputError(f"models.{grid.label}: it predicts ratings, and {data.name} has none")
