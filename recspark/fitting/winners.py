"""What a winner leaves besides its row: its saved model, and its users' shares, from which its intervals come."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, cast

import pyarrow as pa

import recspark
from recspark.config.grid import parameters, public_parameters
from recspark.evaluation.evidence import Split
from recspark.evaluation.metrics import Metric
from recspark.fitting.stitching import Piece, stitched
from recspark.models.base import Model, State
from recspark.models.pieces import Pieces, PiecewiseModel
from recspark.models.ratings import Ratings
from recspark.results.outcome import Outcome, Row
from recspark.results.per_user import join_parts, shares_name, shares_of
from recspark.serving import files
from recspark.serving.examples import examples
from recspark.settings import digest
from recspark.storage import Location
from recspark.tuning.trials import Fit, Trial
lazy from recspark.evaluation.significance import interval


def describe(trial: Trial) -> dict[str, Any]:
    """For `model.json`. Call it on the driver, which knows what is secret."""
    return {
        "recspark": recspark.__version__,
        "model": trial.kind,
        "params": public_parameters(trial.model),
        "params_digest": digest(trial.id, parameters(trial.model)),
        "label": trial.label,
        "dataset": trial.data.name,
        "trial_id": trial.id,
        "seed": trial.seed,
        "relevance_threshold": trial.data.threshold,
        "exclude_seen": trial.data.exclude_seen,
        **asdict(trial.data.reading),
        "audience": trial.data.active_users,
        "parts": [describe(part.trial) | {"best_epoch": part.stop_at} for part in trial.parts],
    }


def save(
    output: Location, about: dict[str, Any], fit: Fit, model: Model, state: State, pieces: Pieces[Split] | None = None
) -> None:
    """Call it in a task. A folder that has lost a file is written anew. Only the first seed's fit is saved.

    The examples of a fit in `pieces` come from the first, which also knows the fallback.
    """
    folder, data = output / fit.lead.saved_name, fit.data
    if fit.repeat or files.is_whole(folder):
        return
    (folder / "model.json").remove()
    if pieces:
        split = pieces[0]
        shown, rules = cast(PiecewiseModel, model).state_of(state, split.train), data.list_rules(pieces.n_items)
        pairs = stitched(pieces.map(lambda own: _pairs_of(model, own.train)))
    else:
        split = data.load("test", model.lists_new_items)
        shown, rules, pairs = state, split.rules, None
    ids = {"user": data.id_list("user"), "item": data.id_list("item"), "title": data.titles()}
    if any(metric.k for metric in fit.lead.metrics):
        (folder / "examples.json").write(json.dumps(examples(model, shown, split, ids["item"])))
    about = about | {"best_epoch": fit.stop_at}
    files.save(folder, about, state, split.train, ids, model, rules, split.fallback, pairs)


def _pairs_of(model: Model, piece: Ratings) -> Piece:
    assert piece.whole
    return piece.whole.users, files.pair_arrays(piece, model)


def has_files(output: Location, trial: Trial, tested: Row) -> bool:
    name = shares_name(trial.id, tested["fold"])
    with_shares = (m for m in trial.metrics if not m.formula.pooled and tested.get(m.column) is not None)
    try:
        has_shares = (metric := next(with_shares, None)) is None or shares_of(output, name, metric) is not None
    except pa.ArrowInvalid:
        has_shares = False
    return has_shares and (tested["fold"] > 0 or files.is_whole(output / trial.saved_name))


def with_intervals(
    outcome: Outcome, output: Location, name: str, metrics: Sequence[Metric], users: Callable[[], pa.Array]
) -> Outcome:
    """Join the parts of the users' shares into their own file, and add the intervals that follow from it."""
    if not outcome.share_files:
        return outcome
    join_parts(output, name, users(), list(outcome.share_files))
    scores = dict(outcome.scores)
    for metric in metrics:
        if (shares := shares_of(output, name, metric)) is not None and (ends := interval(metric, shares)):
            scores[f"{metric.column}_low"], scores[f"{metric.column}_high"] = ends
    return replace(outcome, scores=scores, share_files=())
