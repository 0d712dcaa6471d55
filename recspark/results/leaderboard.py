"""Each model's winner, in the order of their validation scores."""

from dataclasses import dataclass
from typing import Any

from tabulate import tabulate

from recspark.evaluation.metrics import Metric
from recspark.results.tables import Row


@dataclass(frozen=True)
class Entry:
    axes: list[str]
    """The parameters that the sweep chose."""
    validation: Row
    test: Row

    @property
    def label(self) -> str:
        return self.validation["model"]


@dataclass(frozen=True)
class Leaderboard:
    dataset: str
    entries: list[Entry]
    metrics: list[Metric]
    metric: Metric

    @property
    def ranked(self) -> list[Entry]:
        column = self.metric.column
        scored = (entry for entry in self.entries if entry.validation.get(column) is not None)
        return sorted(scored, key=lambda entry: self.metric.badness(entry.validation[column]))

    @property
    def leader(self) -> str | None:
        return self.ranked[0].label if self.ranked else None

    def __str__(self) -> str:
        if not self.entries:
            return f"{self.dataset}: no model has a result"
        ranked = self.ranked
        lines = [self._line(str(place), entry) for place, entry in enumerate(ranked, 1)]
        apart = [self._line("-", entry) for entry in self.entries if entry not in ranked]
        headers = ["", "model", f"validation\n{self.metric}", *(f"test\n{metric}" for metric in self.metrics)]
        table = tabulate(lines + apart, [*headers, "fit\nseconds", "chosen"], disable_numparse=True)
        note = f"\nModels marked - have no {self.metric}, and are not ranked." if apart else ""
        return f"Leaderboard for {self.dataset}\n{table}{note}"

    def _line(self, place: str, entry: Entry) -> list[str]:
        params = entry.validation["params"]
        chosen = [f"{name}={params[name]}" for name in entry.axes]
        if params.get("patience", "null") != "null":
            chosen.append(f"best_epoch={entry.validation['best_epoch']}")
        if entry.test.get("status") != "ok":
            chosen.append("(failed on test)")
        values = [entry.validation.get(self.metric.column), *(entry.test.get(m.column) for m in self.metrics)]
        seconds = _number(entry.test.get("fit_seconds"), 1)
        return [place, entry.label, *(_number(value, 4) for value in values), seconds, " ".join(chosen)]


def _number(value: Any, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"
