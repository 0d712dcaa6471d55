"""The back end of the reranker, whose fit needs its candidates' fits. Each of its steps is a set of Spark tasks."""

import pickle
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa

from recspark.data.prepared import Prepared, cell_key
from recspark.data.views import Stage
from recspark.evaluation.evidence import Split
from recspark.evaluation.examples import collect
from recspark.fitting import timeouts, winners
from recspark.fitting.across_cluster import score_across
from recspark.fitting.backend import Backend
from recspark.models.base import Resources, State
from recspark.models.ratings import Array
from recspark.models.reranker import learning
from recspark.models.reranker.content import column_names, content_state
from recspark.models.reranker.examples import Examples
from recspark.models.reranker.model import Reranker
from recspark.models.reranker.second_stage import SecondStage
from recspark.results.outcome import Outcomes
from recspark.serving.files import is_whole, read_state
from recspark.settings import InputError, RunError
from recspark.spark import mapped
from recspark.spark.tasks import run_kernels, run_tasks, slots, task_threads
from recspark.storage import Location
from recspark.tuning.trials import Fit, Part, Trial


@dataclass(frozen=True)
class Learned:
    """The two states are the second stage alone, as it is validated and as it is kept."""

    kept: list[str]
    out_of_fold: State
    final: State
    contributions: dict[str, float]
    seconds: float


@dataclass
class OnCandidates(Backend):
    fit_part: Callable[[Fit], Outcomes]
    """Runs a test fit, and saves it under `scratch`."""

    in_one_task = False

    def __post_init__(self) -> None:
        self._learned: dict[tuple[str, int], Learned] = {}

    def run(self, fits: list[Fit], group: str) -> Outcomes:
        (fit,) = fits
        with timeouts.watchdog(self.spark.sparkContext, group, self.timeout, grace=0, timed=lambda: group):
            return self._run(fit)

    def _run(self, fit: Fit) -> Outcomes:
        trial, is_test, details = fit.lead, fit.stage == "test", dict[str, object]()
        if fit.inherits:
            stage, seconds = run_tasks(self.spark, partial(_inherited, fit.inherits))[0], 0.0
        else:
            if (trial.id, fit.seed) not in self._learned:
                self._learned[trial.id, fit.seed] = self._learn(fit)
            learned = self._learned[trial.id, fit.seed]
            stage, seconds = learned.final if is_test else learned.out_of_fold, learned.seconds
            trial, details = trial.keeping(learned.kept), {"contributions": learned.contributions}
        model = cast(Reranker, trial.model)
        load = partial(_assemble, model, self._folders(trial, fit.stage), fit.data, fit.stage, stage)
        (outcome,) = score_across(self.spark, [model], load, trial.metrics, is_test, self.scratch)
        if is_test and not fit.repeat:
            output, about = self.output, winners.describe(trial)
            run_tasks(self.spark, lambda _: winners.save(output, about, fit, model, load()[0]))
        seconds += sum(part.seconds for part in trial.parts)
        return {
            fit.key(fit.lead): replace(outcome, scores={**outcome.scores, **details}, fit_seconds=seconds, device="cpu")
        }

    def _learn(self, fit: Fit) -> Learned:
        trial, spark, folders = fit.lead, self.spark, self._folders(fit.lead, "validation")
        model, data, k = cast(Reranker, trial.model), fit.data, trial.select_by.k or 10
        resources, started = Resources(fit.seed, task_threads(spark)), time.perf_counter()
        files = [self.scratch / f"{uuid.uuid4().hex}.examples" for _ in range(slots(spark))]

        def describe(share: int) -> None:
            state, split = _assemble(model, folders, data, "validation", {})
            sampled = replace(split, sample=(model.sample_users, resources.seed))
            found = collect(model, state, sampled, (share, len(files)), column_names(_features(data)[0]))
            with files[share].writing() as stream:
                pickle.dump(found, stream, pickle.HIGHEST_PROTOCOL)

        def examples(kept: list[str] | None = None) -> tuple[learning.Columns, Examples]:
            if not (parts := list(filter(None, (pickle.loads(file.read()) for file in files)))):
                raise InputError("no validation user has a history to learn from; set split.refresh")
            columns, joined = parts[0][0], Examples.joined([part[1] for part in parts])
            return columns.keeping(kept, joined) if kept else (columns, joined)

        try:
            run_kernels(spark, describe, len(files))
            (gains,) = run_kernels(spark, lambda _: learning.useful_candidates(*examples()[::-1]))
            kept = list(gains)
            folds = run_kernels(
                spark, lambda n: learning.learn_fold(model, *examples(kept)[::-1], n, k, resources), learning.FOLDS
            )
            validated, final = learning.second_stages(model, folds, int(np.argmax(list(gains.values()))))
            (shares,) = run_kernels(spark, lambda _: learning.contributions(validated, *examples(kept)[::-1], k))
        finally:
            for file in files:
                file.remove()
        shares |= {part.trial.label: 0.0 for part in trial.parts if part.trial.label not in kept}
        return Learned(kept, validated.state(), final.state(), shares, time.perf_counter() - started)

    def _folders(self, trial: Trial, stage: Stage) -> list[Location]:
        """Where the candidates' winners are saved as they are at this stage. Those that are not yet get fitted."""
        with ThreadPoolExecutor(slots(self.spark)) as pool:
            return list(pool.map(partial(self._folder, stage=stage), trial.parts))

    def _folder(self, part: Part, stage: Stage) -> Location:
        trial = part.trial
        if stage == "validation" and trial.data.refit:
            trial = replace(trial, data=replace(trial.data, ends_at_validation=True))
        for folder in (self.output / trial.saved_name, self.scratch / trial.saved_name):
            if is_whole(folder):
                return folder
        unscored = replace(trial, metrics=(), known_id=trial.id)
        (outcome,) = self.fit_part(Fit((unscored,), "test", stop_at=part.stop_at)).values()
        if outcome.error:
            raise RunError(f"its candidate {trial.label} failed: {outcome.error}")
        return self.scratch / trial.saved_name


def _inherited(folder: Location, _: int) -> State:
    return {name: np.array(array) for name, array in SecondStage.among(read_state(folder, mapped.unpacked)).items()}


def _assemble(
    model: Reranker, folders: list[Location], data: Prepared, stage: Stage, learned: State
) -> tuple[State, Split]:
    """Call it in a task."""
    split, states = data.load(stage, with_new_items=True), [read_state(folder, mapped.unpacked) for folder in folders]
    catalogue = dict(content_state(*_features(data), data.summary(stage).items, split.train.n_items))
    catalogue["n_types"] = np.array([len(data.reading.weights or ())])
    state = model.assemble(split.train, states, catalogue, split.rules.barred(), not data.repeats_stay)
    return {**state, **learned}, split


def _features(data: Prepared) -> tuple[dict[str, pa.ChunkedArray], Array]:
    """The catalogue's columns, and the index of each row's item."""
    if not (data.catalogue and (table := data.catalogue_table())):
        return {}, np.empty(0, np.int32)
    return {name: table[cell_key(name)] for name in data.catalogue.features}, table["index"].to_numpy()
