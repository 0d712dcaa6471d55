"""Trials, and the fits that serve them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from recspark.data.prepared import Prepared, Stage
from recspark.evaluation.metrics import Metric
from recspark.models.base import Model
from recspark.runner.grid import Grid


@dataclass(frozen=True)
class Trial:
    """One model with one set of parameters on one dataset."""

    data: Prepared
    label: str
    code: str
    """The model's name and version."""
    model: Model
    metrics: tuple[Metric, ...]
    select_by: Metric
    seed: int

    @property
    def patience(self) -> int | None:
        return getattr(self.model, "patience", None)

    @cached_property
    def params(self) -> dict[str, str]:
        """As the results table has them: text as it is, and everything else as JSON."""
        values = self.model.model_dump(mode="json")
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}

    @cached_property
    def id(self) -> str:
        """A hash of all that decides the result."""
        data = (self.data.name, self.data.fingerprint, self.data.threshold, self.data.drop_cold)
        model = (self.label, self.code, sorted(self.params.items()))
        judged = (sorted(map(str, self.metrics)), str(self.select_by) if self.patience else None)
        return hashlib.sha256(json.dumps([data, model, judged, self.seed]).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Fit:
    """One training run, and the trials that are scored from it."""

    trials: tuple[Trial, ...]
    stage: Stage = "validation"
    stop_at: int | None = None
    """The checkpoint that validation chose, when a winner is trained again."""

    @property
    def lead(self) -> Trial:
        """The trials agree in all but their shared parameters."""
        return self.trials[0]

    @cached_property
    def model(self) -> Model:
        models = [trial.model for trial in self.trials]
        largest = {name: max(getattr(model, name) for model in models) for name in models[0].shared}
        return models[0].model_copy(update=largest)

    @property
    def cost(self) -> float:
        return self.model.cost * self.lead.data.rows


def plan_trials(data: Prepared, grid: Grid, metrics: Iterable[Metric], seed: int) -> list[Trial]:
    code = f"{grid.kind} {grid.version}"
    return [Trial(data, grid.label, code, m, tuple(metrics), grid.select_by, seed) for m in grid.models]


def share_fits(trials: Iterable[Trial]) -> list[Fit]:
    """Group the trials of one grid and dataset that differ in shared parameters alone."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        rest = {name: value for name, value in trial.params.items() if name not in trial.model.shared}
        groups.setdefault(json.dumps(rest), []).append(trial)
    return [Fit(tuple(group)) for group in groups.values()]
