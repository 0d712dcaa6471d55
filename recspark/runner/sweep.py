"""A whole sweep: prepare, plan, fit, record."""

import logging
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from pyspark.sql import SparkSession

from recspark.data.prepare import prepare
from recspark.data.prepared import STAGES
from recspark.data.summary import Summary
from recspark.results import export, publish, tracking
from recspark.results.leaderboard import Entry, Leaderboard
from recspark.results.tables import Key, Row, Tables, versions
from recspark.runner.checks import check_data, check_executors, summarise
from recspark.runner.config import Config
from recspark.runner.contest import Contest
from recspark.runner.execution import Executor, export_location
from recspark.runner.fitting import Outcome
from recspark.runner.plan import Fit, plan_trials
from recspark.runner.progress import Progress
from recspark.runner.scheduler import run_fits
from recspark.runner.session import checkpoints_in, get_session, on_terminal
from recspark.storage import Location, redact

log = logging.getLogger(__name__)


def run_sweep(config: Config, spark: SparkSession | None = None) -> pd.DataFrame:
    tables = Tables.open(config.location, [metric.column for metric in config.metrics])
    spark = spark or get_session(config.name)
    if config.publish:
        publish.check(spark)
    sweep = Sweep(config, spark, tables)
    scratch = config.location / "staging" / sweep.id
    try:
        with ThreadPoolExecutor(1) as background:
            executors = background.submit(check_executors, spark, config)
            sweep.prepare(scratch)
        executors.result()
        fits = sweep.plan()
        with checkpoints_in(spark, scratch / "checkpoints"):
            sweep.train(fits, scratch)
    finally:
        scratch.remove_folder()
    return sweep.report()


@dataclass
class Sweep:
    config: Config
    spark: SparkSession
    tables: Tables
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    summaries: dict[str, Summary] = field(default_factory=dict)
    contests: dict[tuple[str, str], Contest] = field(default_factory=dict)
    """By dataset and label."""
    rows: dict[Key, Row] = field(default_factory=dict)

    def prepare(self, scratch: Location) -> None:
        config = self.config
        for number, dataset in enumerate(config.datasets):
            if dataset.relevance_threshold is None:
                dataset = dataset.model_copy(update={"relevance_threshold": config.relevance_threshold})
            data = prepare(self.spark, dataset, config.split, config.seed, scratch / f"data-{number}")
            summary = self.summaries[data.name] = summarise(self.spark, data)
            check_data(config, summary)
            log.info("%s", summary)

    def plan(self) -> list[Fit]:
        """Fits for the trials that no earlier run has computed."""
        for name, summary in self.summaries.items():
            for grid in self.config.grids:
                trials = plan_trials(summary.data, grid, self.config.metrics, self.config.seed)
                self.contests[name, grid.label] = Contest(trials, self.rows)
        ids = {trial.id for contest in self.contests.values() for trial in contest.trials}
        self.rows.update(self.tables.finished(ids))
        fits = [fit for contest in self.contests.values() for fit in contest.first_fits()]
        reused = sum(stage == "validation" for _, stage in self.rows)
        log.info("%d trials: %d already in the table, and the rest in %d fits", len(ids), reused, len(fits))
        return fits

    def train(self, fits: list[Fit], scratch: Location) -> None:
        def on_finish(fit: Fit, outcomes: dict[str, Outcome]) -> list[Fit]:
            progress.advance(fit, self._record(fit, outcomes))
            return self.contests[fit.lead.data.name, fit.lead.label].test_fit()

        with Progress(fits, on_terminal(self.spark)) as progress:
            run_fits(Executor(self.spark, self.summaries, self.config.location, scratch), fits, on_finish)

    def _record(self, fit: Fit, outcomes: dict[str, Outcome]) -> list[Row]:
        common = {"sweep_id": self.id, "finished_at": datetime.now(UTC), "split": fit.stage, "fold": 0}
        rows: list[Row] = [
            {"trial_id": t.id, "dataset": t.data.name, "model": t.label, "params": t.params} | common | outcomes[t.id]
            for t in fit.trials
        ]
        self.tables.results.append(rows)
        self.rows.update({(row["trial_id"], fit.stage): row for row in rows})
        return rows

    def report(self) -> pd.DataFrame:
        config = self.config
        boards = [self._leaderboard(dataset) for dataset in self.summaries]
        self.tables.sweeps.append([self._sweep_row(board) for board in boards])
        rows = [row for contest in self.contests.values() for row in contest.current_rows()]
        results = export.flatten(rows, self.tables.results.schema)
        written = [str(self.tables.results.location), str(self.tables.sweeps.location)]
        written.append(str(export.write_csv(results, config.location)))
        winners = filter(None, (contest.winner() for contest in self.contests.values()))
        written += [str(table) for winner in winners if (table := export_location(config.location, winner))]
        if config.mlflow:
            new = [row for row in rows if row["sweep_id"] == self.id]
            written += tracking.log_sweep(config.mlflow, config.location, config.name, self.id, new, boards)
        for board in boards:
            log.info("\n%s", board)
        failed = sum(row["status"] == "failed" for row in rows)
        log.info("\n%d rows: %d ok, %d failed. Written to:", len(rows), len(rows) - failed, failed)
        for place in written:
            log.info("  %s", place)
        if config.publish:
            log.info("  %s", ", ".join(publish.merge(self.spark, self.tables, config.publish)))
        return results

    def _leaderboard(self, dataset: str) -> Leaderboard:
        contests = (self.contests[dataset, grid.label] for grid in self.config.grids)
        entries = [
            Entry(contest.axes, *(contest.row(winner, stage) or {} for stage in STAGES))
            for contest in contests
            if (winner := contest.winner())
        ]
        return Leaderboard(dataset, entries, self.config.metrics, self.config.lead_by)

    def _sweep_row(self, board: Leaderboard) -> dict[str, Any]:
        contests = [self.contests[board.dataset, grid.label] for grid in self.config.grids]
        return {
            "sweep_id": self.id,
            "name": self.config.name,
            "started_at": self.started_at,
            "finished_at": datetime.now(UTC),
            "config": redact(self.config.model_dump_json(exclude_none=True)),
            "versions": versions() | {"spark": self.spark.version},
            **self.summaries[board.dataset].columns(),
            "trial_ids": [trial.id for contest in contests for trial in contest.trials],
            "winners": {entry.label: entry.validation["trial_id"] for entry in board.entries},
            "select_by": str(board.metric),
            "leader": board.leader,
        }
