"""The one evaluator. It scores blocks of users, in one task or across many, and their results merge."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from recspark.evaluation import formulas, segments
from recspark.evaluation.evidence import Evidence, Split, training_rows
from recspark.evaluation.metrics import Metric
from recspark.evaluation.segments import Segment
from recspark.models.base import Model, State
from recspark.models.ratings import Array


@dataclass
class Tally:
    """The results for a range of users. `shares` has, block by block, each user's share in a metric."""

    ratios: dict[str, Array] = field(default_factory=dict)
    totals: dict[tuple[Metric, str | Segment], Array] = field(default_factory=dict)
    """For all rows, under "", and for each part and segment."""
    shares: dict[Metric, list[Array]] = field(default_factory=dict)
    users: Counter[str] = field(default_factory=Counter)
    """How many were given a list, and how many a predicted rating."""

    def merge(self, other: Tally) -> Self:
        """`other` has the users that come next."""
        for name, totals in other.ratios.items():
            self.ratios[name] = self.ratios.get(name, 0) + totals
        for key, totals in other.totals.items():
            self.totals[key] = self.totals.get(key, 0) + totals
        for metric, blocks in other.shares.items():
            self.shares.setdefault(metric, []).extend(blocks)
        self.users.update(other.users)
        return self

    def per_user(self) -> dict[Metric, Array]:
        """A row of numerators and one of denominators, with a column for each user index."""
        return {metric: np.concatenate(blocks, axis=1) for metric, blocks in self.shares.items()}

    def columns(self) -> dict[str, Any]:
        """The final values, under the names of their columns in the results table."""
        values: dict[str, Any] = {name: formulas.ratio(totals) for name, totals in self.ratios.items()}
        values |= self.users
        for (metric, rows), totals in self.totals.items():
            value = metric.formula.finish(totals)
            if isinstance(rows, str):
                values[f"{metric.column}_{rows}" if rows else metric.column] = value
            elif totals[1]:
                values.setdefault("segments", []).append({**rows._asdict(), "metric": str(metric), "value": value})
                values.setdefault("segment_sizes", []).append(segments.size_of(metric, totals))
        if (histograms := self.totals.get((Metric("auc"), ""))) is not None:
            values["roc"] = formulas.roc_curve(histograms)
        return values


def evaluate(
    model: Model,
    state: State,
    split: Split,
    metrics: Sequence[Metric],
    share: tuple[int, int] = (0, 1),
    in_detail: bool = False,
) -> Tally:
    """Score a trained model on those `metrics` that it has. `share=(n, m)` takes the nth of m parts.

    `in_detail` adds each user's shares, and the segments.
    """
    recommender = split.recommender(model, state)
    metrics = [metric for metric in metrics if recommender.predicts_ratings or metric.k]
    depth = max((metric.k or 1 for metric in metrics), default=1)
    tally = Tally({name: np.array([value, 1.0]) for name, value in model.diagnostics(state).items()})
    starts = _segment_starts(split) if in_detail else {}
    for block in split.blocks(split.share(*share), depth):
        tally.merge(_tally(Evidence.of(recommender, split, block, depth), metrics, starts))
    return tally


def _tally(evidence: Evidence, metrics: Sequence[Metric], segment_starts: dict[str, Array]) -> Tally:
    """Only a tally in detail has `segment_starts`."""
    tally = Tally({"fallback_rate": formulas.mean_of(evidence.fell_back)})
    if any(metric.k for metric in metrics):
        tally.users["ranked_users"] = len(np.unique(evidence.judged_users))
    if evidence.recommender.predicts_ratings:
        tally.users["predicted_users"] = len(np.unique(evidence.users))
        tally.ratios["eval_loss"] = formulas.mean_of(evidence.errors**2)
    elif len(evidence.losses):
        tally.ratios["eval_loss"] = formulas.mean_of(evidence.losses)
    for metric in metrics:
        if metric.formula.pooled:
            tally.totals[metric, ""] = metric.tally(evidence)
        else:
            shares = metric.tally(evidence)
            # The extra digits keep the sum from depending on how the users were divided.
            tally.totals[metric, ""] = shares.sum(axis=1, dtype=np.longdouble)
            if segment_starts:
                tally.shares[metric] = [shares]
    for name, rows in _subsets(evidence, segment_starts):
        subset = evidence.only(rows)
        for metric in metrics:
            if not metric.formula.pooled:
                tally.totals[metric, name] = segments.moments(metric.tally(subset))
            elif isinstance(name, str):
                tally.totals[metric, name] = metric.tally(subset)
    return tally


def _segment_starts(split: Split) -> dict[str, Array]:
    """They follow from all the relevant held-out rows, so they are the same for every model and task."""
    if split.overall:
        return split.overall.segment_starts
    users, counts = split.relevant_rows()
    return {by: segments.merged_starts(users, own) for by, own in counts.items()}


def _subsets(evidence: Evidence, starts: dict[str, Array]) -> Iterator[tuple[str | Segment, Array]]:
    yield from ((part, evidence.in_part(part)) for part in evidence.split.parts)
    if starts:
        for by, counts in training_rows(evidence.split.train, evidence.users, evidence.items).items():
            groups = starts[by].searchsorted(counts, "right") - 1
            for group in np.flatnonzero(np.bincount(groups)):
                yield Segment(by, int(starts[by][group])), groups == group
