"""Score a trained model across the cluster, and finish a winner's test row."""

import time
from collections.abc import Callable, Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from recspark.cluster.tasks import run_tasks, slots, task_threads
from recspark.evaluation.evaluator import Tally, evaluate
from recspark.evaluation.evidence import Split
from recspark.evaluation.metrics import Metric
from recspark.evaluation.significance import interval
from recspark.models.base import Model, State
from recspark.results.per_user import write_shares
from recspark.runner.faults import Outcome
from recspark.runner.fitting import scored
from recspark.storage import Location


def score_across(
    spark: SparkSession,
    models: Sequence[Model],
    load: Callable[[], tuple[State, Split]],
    metrics: Sequence[Metric],
    is_test: bool,
) -> list[Outcome]:
    """Each task scores every model, all from one state, on its share of the users."""
    parts, threads = slots(spark), task_threads(spark)

    def score_share(part: int) -> list[tuple[Tally, float]]:
        (state, split), results = load(), []
        with threadpool_limits(threads):
            for model in models:
                started = time.perf_counter()
                tally = evaluate(model, state, split, metrics, (part, parts), by_segment=is_test)
                results.append((tally, time.perf_counter() - started))
        return results

    outcomes = []
    for shares in zip(*run_tasks(spark, score_share, parts), strict=True):
        tallies, seconds = zip(*shares, strict=True)
        outcomes.append(scored(reduce(Tally.merge, tallies), is_test) | {"eval_seconds": max(seconds)})
    return outcomes


def add_intervals(outcome: Outcome, output: Location, trial_id: str, users: Callable[[], pa.Array]) -> None:
    """The users' shares leave the outcome for a file of their own."""
    if shares := outcome.pop("shares", None):
        write_shares(output, trial_id, users(), shares)
        for metric, values in shares.items():
            outcome[f"{metric.column}_low"], outcome[f"{metric.column}_high"] = interval(metric, values) or (None, None)
