"""The one evaluator. It scores blocks of users, in one task or across many, and their results merge."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from recspark.evaluation import formulas
from recspark.evaluation.evidence import Evidence, Split
from recspark.evaluation.metrics import Metric
from recspark.evaluation.recommender import Recommender
from recspark.models.base import Model, State
from recspark.models.ratings import Array

USERS_AT_ONCE = 8192
LIST_ENTRIES_AT_ONCE = 2**22


@dataclass
class Tally:
    """The results for some users. `per_user` has, block by block, a value for each of `users`."""

    totals: dict[Metric | str, Array] = field(default_factory=dict)
    per_user: dict[Metric, list[Array]] = field(default_factory=dict)
    users: list[Array] = field(default_factory=list)

    def merge(self, other: "Tally") -> Self:
        for name, totals in other.totals.items():
            self.totals[name] = self.totals.get(name, 0) + totals
        for metric, blocks in other.per_user.items():
            self.per_user.setdefault(metric, []).extend(blocks)
        self.users += other.users
        return self

    def columns(self) -> dict[str, Any]:
        """The final values, under the names of their columns in the results table."""
        values: dict[str, Any] = {
            metric.column: formulas.ratio(formulas.mean_of(np.concatenate(blocks)))
            for metric, blocks in self.per_user.items()
        }
        for name, totals in self.totals.items():
            if isinstance(name, str):
                values[name] = formulas.ratio(totals)
            elif name.formula.finish:
                values[name.column] = name.formula.finish(totals)
        if Metric("auc") in self.totals:
            values["roc"] = formulas.roc_curve(self.totals[Metric("auc")])
        return values


def evaluate(
    model: Model, state: State, split: Split, metrics: Sequence[Metric], share: tuple[int, int] = (0, 1)
) -> Tally:
    """Score a trained model on those `metrics` that it has. `share=(n, m)` takes the nth of m parts."""
    rates = model.predicts_ratings and split.train.scale is not None
    recommender = Recommender(model.scorer(state, split.train), split.train, rates)
    metrics = [metric for metric in metrics if rates or metric.k]
    depth = max((metric.k or 1 for metric in metrics), default=1)
    part, parts = share
    users = range(split.held_out.n_users * part // parts, split.held_out.n_users * (part + 1) // parts)
    size = min(USERS_AT_ONCE, LIST_ENTRIES_AT_ONCE // depth)
    tally = Tally({name: np.array([value, 1.0]) for name, value in model.diagnostics(state).items()})
    for first in range(0, len(users), size):
        tally.merge(_tally(Evidence(recommender, split, users[first : first + size], depth), metrics))
    return tally


def _tally(evidence: Evidence, metrics: Sequence[Metric]) -> Tally:
    tally = Tally({"fallback_rate": formulas.mean_of(evidence.fell_back)}, users=[evidence.judged])
    if evidence.recommender.predicts_ratings:
        tally.totals["eval_loss"] = formulas.squared_error(evidence)
    elif len(losses := evidence.recommender.losses(evidence.users, evidence.items)):
        tally.totals["eval_loss"] = formulas.mean_of(losses)
    for metric in metrics:
        if metric.formula.finish:
            tally.totals[metric] = metric.tally(evidence)
        else:
            tally.per_user[metric] = [metric.tally(evidence)]
    return tally
