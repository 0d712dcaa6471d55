"""The back end of the models that train as a chain of DataFrame steps, and scoring across the cluster."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import cast

from pyspark.sql import SparkSession

from recspark.cluster.als import on_cluster
from recspark.cluster.base import ClusterModel, SharedSteps, Training, load_state
from recspark.evaluation.evaluator import Tally, evaluate
from recspark.evaluation.evidence import Split
from recspark.evaluation.metrics import Metric
from recspark.fitting import timeouts, winners
from recspark.fitting.backend import Backend
from recspark.models.base import Model, State
from recspark.results.outcome import Outcome, Outcomes
from recspark.results.per_user import set_aside
from recspark.spark.tasks import run_kernels, run_tasks, slots
from recspark.storage import Location
from recspark.tuning.trials import Fit, Trial
lazy from recspark.results.large import write_table


@dataclass
class AcrossCluster(Backend):
    in_one_task = False

    def __post_init__(self) -> None:
        self.shared = SharedSteps(self.scratch)

    def run(self, fits: list[Fit], group: str) -> Outcomes:
        (fit,) = fits
        size = fit.data.summary(fit.stage)
        training = Training(self.spark, fit.data, fit.stage, size, fit.seed, self.scratch / group, self.shared)
        try:
            with timeouts.watchdog(self.spark.sparkContext, group, self.timeout, grace=0, timed=lambda: group):
                return self._run(fit, training)
        finally:
            training.scratch.remove()

    def _run(self, fit: Fit, training: Training) -> Outcomes:
        model, is_test, started = _trainer(fit.model), fit.stage == "test", time.perf_counter()
        tables = model.fit(training)
        seconds = time.perf_counter() - started

        def load() -> tuple[State, Split]:
            return load_state(tables), fit.data.load(fit.stage)

        models = [trial.model for trial in fit.trials]
        outcomes = score_across(self.spark, models, load, fit.lead.metrics, is_test, self.scratch)
        if is_test and not fit.repeat:
            output, about = self.output, winners.describe(fit.lead)
            run_tasks(self.spark, lambda _: winners.save(output, about, fit, fit.lead.model, load_state(tables)))
            if fit.lead.metrics and (place := self.export_location(fit.lead)):
                write_table(model.export(training, tables), place)
        return {
            fit.key(trial): replace(outcome, fit_seconds=seconds, device="cpu")
            for trial, outcome in zip(fit.trials, outcomes, strict=True)
        }

    def input_version(self, model: Model) -> str:
        return _trainer(model).input_version(self.spark)

    def export_location(self, winner: Trial) -> Location | None:
        name = _trainer(winner.model).export_name
        return self.output / name / winner.id if name else None


def _trainer(model: Model) -> ClusterModel:
    return cast(ClusterModel, on_cluster(model))


def score_across(
    spark: SparkSession,
    models: Sequence[Model],
    load: Callable[[], tuple[State, Split]],
    metrics: Sequence[Metric],
    is_test: bool,
    scratch: Location,
) -> list[Outcome]:
    """Each task scores every model, all from one state, on its share of the users."""
    parts = slots(spark)

    def score_share(part: int) -> list[tuple[Tally, list[Location], float]]:
        (state, split), results = load(), []
        for model in models:
            started = time.perf_counter()
            tally = evaluate(model, state, split, metrics, (part, parts), in_detail=is_test)
            files = set_aside(scratch, tally.per_user())
            results.append((replace(tally, shares={}), files, time.perf_counter() - started))
        return results

    outcomes = []
    for shares in zip(*run_kernels(spark, score_share, parts), strict=True):
        tallies, files, seconds = zip(*shares, strict=True)
        scores = reduce(Tally.merge, tallies).columns()
        outcomes.append(Outcome("ok", scores=scores, share_files=tuple(chain(*files)), eval_seconds=max(seconds)))
    return outcomes
