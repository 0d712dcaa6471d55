"""Carry out one fit on Spark, whichever kind of model it has."""

import time
import uuid
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from recspark.cluster.base import ClusterModel, Training, load_state
from recspark.cluster.tasks import run_tasks, slots
from recspark.data.summary import Summary
from recspark.evaluation.evaluator import Tally, evaluate
from recspark.results.large import write_table
from recspark.runner.fitting import Outcome, failure, run_fit
from recspark.runner.gpus import Placement
from recspark.runner.plan import Fit, Trial
from recspark.storage import Location


def export_location(output: Location, winner: Trial) -> Location | None:
    name = winner.model.export_name if isinstance(winner.model, ClusterModel) else None
    return output / name / winner.id if name else None


@dataclass
class Executor:
    spark: SparkSession
    summaries: dict[str, Summary]
    """By dataset."""
    output: Location
    scratch: Location

    def __post_init__(self) -> None:
        self.placement, self.slots = Placement(self.spark), slots(self.spark)

    def run(self, fit: Fit) -> dict[str, Outcome]:
        """The outcome of every trial, by id."""
        try:
            return self._across_cluster(fit) if isinstance(fit.model, ClusterModel) else self._in_task(fit)
        except Exception as error:
            return {trial.id: failure(error) for trial in fit.trials}

    def _in_task(self, fit: Fit) -> dict[str, Outcome]:
        resources = self.placement.resources(fit.lead.seed)

        def work(_: int) -> dict[str, Outcome]:
            return run_fit(fit, fit.lead.data.load(fit.stage), resources())

        return run_tasks(self.spark, work, profile=self.placement.profile(fit.model))[0]

    def _across_cluster(self, fit: Fit) -> dict[str, Outcome]:
        assert isinstance(fit.model, ClusterModel)
        data, folder = fit.lead.data, self.scratch / uuid.uuid4().hex
        size = self.summaries[data.name].stages[fit.stage]
        try:
            started = time.perf_counter()
            training = Training(self.spark, data, fit.stage, size, fit.lead.seed, folder)
            tables = fit.model.fit(training)
            costs = {"fit_seconds": time.perf_counter() - started, "device": "cpu"}
            if fit.stage == "test" and (place := export_location(self.output, fit.lead)):
                write_table(fit.model.export(training, tables), place)
            return {key: outcome | costs for key, outcome in self._score(fit, tables).items()}
        finally:
            folder.remove_folder()

    def _score(self, fit: Fit, tables: list[Location]) -> dict[str, Outcome]:
        """Each task scores every trial on its share of the users."""
        parts, threads = self.slots, self.placement.threads

        def score_share(part: int) -> list[tuple[Tally, float]]:
            split, state, results = fit.lead.data.load(fit.stage), load_state(tables), []
            with threadpool_limits(threads):
                for trial in fit.trials:
                    started = time.perf_counter()
                    tally = evaluate(trial.model, state, split, trial.metrics, (part, parts))
                    results.append((tally, time.perf_counter() - started))
            return results

        outcomes = {}
        for trial, *shares in zip(fit.trials, *run_tasks(self.spark, score_share, parts), strict=True):
            tallies, seconds = zip(*shares, strict=True)
            values = reduce(Tally.merge, tallies).columns()
            outcomes[trial.id] = {"status": "ok", "eval_seconds": max(seconds), **values}
        return outcomes
