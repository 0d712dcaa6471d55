"""The back end of a fit that is cut into pieces. The driver holds the model, and tasks hold a piece of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from recspark.evaluation.evaluator import Tally, evaluate
from recspark.evaluation.evidence import Split
from recspark.evaluation.metrics import Metric
from recspark.fitting import timeouts, winners
from recspark.fitting.backend import Backend
from recspark.fitting.stored_pieces import Stages, StoredPieces
from recspark.fitting.training import Ground, Shares, run_fit
from recspark.fitting.whole import pieces_of
from recspark.models.base import Model, Resources, State
from recspark.models.pieces import PiecewiseModel
from recspark.models.ratings import Array, Ratings
from recspark.results.outcome import Outcomes
from recspark.results.per_user import set_aside
from recspark.storage import Location
from recspark.tuning.trials import Fit


@dataclass
class InPieces(Backend):
    in_one_task = False

    def run(self, fits: list[Fit], group: str) -> Outcomes:
        (fit,) = fits
        model, stages = cast(PiecewiseModel, fit.model), Stages(self.spark, self.scratch / group)
        try:
            with timeouts.watchdog(self.spark.sparkContext, group, self.timeout, grace=0, timed=lambda: group):
                splits = pieces_of(fit.data, fit.stage, model, fit.pieces, stages)
                trains = splits.map(lambda split: split.train)
                ground = Ground(partial(model.fit_pieces, trains), _no_pairs(splits), partial(_evaluate, splits))
                outcomes = run_fit(fit, ground, Resources(fit.seed), keep=partial(self._keep, fit, splits))
                for fault in stages.faults:  # the dispatcher tells a lost JVM or a timeout from a model's own fault
                    raise fault
                return outcomes
        finally:
            stages.folder.remove()

    def _keep(self, fit: Fit, splits: StoredPieces[Split], state: State, shares: Shares) -> tuple[Location, ...]:
        output, about, model = self.output, winners.describe(fit.lead), fit.lead.model
        splits.first(lambda _: winners.save(output, about, fit, model, state, splits))
        return tuple(set_aside(self.scratch, shares))


def _no_pairs(splits: StoredPieces[Split]) -> Ratings:
    """These models finish a state from itself alone."""
    return Ratings.of({"starts": np.zeros(1, np.int64)}, splits.n_items, None)


def _evaluate(
    splits: StoredPieces[Split], model: Model, state: State, metrics: Sequence[Metric], in_detail: bool
) -> Tally:
    def of_piece(split: Split) -> tuple[Array, Tally]:
        assert split.train.whole
        tally = evaluate(
            model, cast(PiecewiseModel, model).state_of(state, split.train), split, metrics, in_detail=in_detail
        )
        return split.train.whole.users[: split.held_out.n_users], tally

    if not metrics:
        return Tally()
    found, tally, shares = list(splits.gather(of_piece)), Tally(), dict[Metric, Array]()
    n_users = 1 + max(users.max(initial=0) for users, _ in found)
    for users, own in found:
        for metric, rows in own.per_user().items():
            shares.setdefault(metric, np.zeros((2, n_users), rows.dtype))[:, users] = rows
        tally.merge(replace(own, shares={}))
    return replace(tally, shares={metric: [rows] for metric, rows in shares.items()})
