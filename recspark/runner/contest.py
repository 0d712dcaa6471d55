"""The trials of one model on one dataset, and the choice of their winner."""

from dataclasses import dataclass

from recspark.data.prepared import Stage
from recspark.results.tables import Key, Row
from recspark.runner.plan import Fit, Trial, share_fits


@dataclass
class Contest:
    """`rows` is the sweep's: what earlier runs computed, and what this one has so far."""

    trials: list[Trial]
    rows: dict[Key, Row]

    def row(self, trial: Trial, stage: Stage) -> Row | None:
        return self.rows.get((trial.id, stage))

    def first_fits(self) -> list[Fit]:
        return share_fits(trial for trial in self.trials if not self.row(trial, "validation")) or self.test_fit()

    def test_fit(self) -> list[Fit]:
        """The winner's fit for test, once every trial is scored, unless it has been run."""
        if not all(self.row(trial, "validation") for trial in self.trials):
            return []
        winner = self.winner()
        if winner is None or self.row(winner, "test"):
            return []
        return [Fit((winner,), "test", self.rows[winner.id, "validation"].get("best_epoch"))]

    def winner(self) -> Trial | None:
        """The best on validation. Of equals, the first in the grid."""
        metric = self.trials[0].select_by
        values = [(trial, (self.row(trial, "validation") or {}).get(metric.column)) for trial in self.trials]
        scored = [(trial, metric.badness(value)) for trial, value in values if value is not None]
        return min(scored, key=lambda pair: pair[1])[0] if scored else None

    @property
    def axes(self) -> list[str]:
        """The parameters that vary."""
        return [name for name in self.trials[0].params if len({t.params[name] for t in self.trials}) > 1]

    def current_rows(self) -> list[Row]:
        """Every validation row, and the winner's test row."""
        rows = [self.row(trial, "validation") for trial in self.trials]
        if winner := self.winner():
            rows.append(self.row(winner, "test"))
        return [row for row in rows if row]
