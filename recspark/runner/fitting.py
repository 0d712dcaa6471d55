"""Run one fit of a task model: walk its checkpoints, stop early, and score each trial at its own."""

import copy
import math
import time
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from recspark.evaluation.evaluator import evaluate
from recspark.evaluation.evidence import Split
from recspark.evaluation.metrics import Metric
from recspark.models.base import Checkpoint, IterativeModel, Resources, TaskModel
from recspark.runner.plan import Fit, Trial
from recspark.storage import redact

Outcome = dict[str, Any]
"""The columns of a results row that a fit decides."""

MAX_ERROR_LENGTH = 2000


def failure(error: BaseException) -> Outcome:
    return {"status": "failed", "error": redact(f"{type(error).__name__}: {error}")[:MAX_ERROR_LENGTH]}


def run_fit(fit: Fit, split: Split, resources: Resources) -> dict[str, Outcome]:
    """The outcome of every trial, by id. A fault in training fails the trials that are not yet scored."""
    outcomes: dict[str, Outcome] = {}
    try:
        with threadpool_limits(resources.threads):
            _train(fit, split, resources, outcomes)
    except Exception as error:
        return {trial.id: failure(error) for trial in fit.trials} | outcomes
    return outcomes


def _train(fit: Fit, split: Split, resources: Resources, outcomes: dict[str, Outcome]) -> None:
    model, lead = fit.model, fit.lead
    assert isinstance(model, TaskModel)
    stopping = lead.patience and fit.stage == "validation"
    stopper = EarlyStopper(lead, split) if stopping else None
    losses: list[float | None] = []
    seconds, resumed = 0.0, time.perf_counter()

    for epoch, checkpoint in enumerate(model.fit(split.train, resources), 1):
        if checkpoint.loss is not None and not math.isfinite(checkpoint.loss):
            raise FloatingPointError(f"the model diverged in epoch {epoch}; try a lower learning_rate")
        losses.append(checkpoint.loss)
        best_epoch, best = stopper.best_so_far(epoch, checkpoint) if stopper else (epoch, checkpoint)
        seconds += time.perf_counter() - resumed

        out_of_patience = epoch - best_epoch == lead.patience
        for trial in fit.trials:
            if trial.id not in outcomes and (out_of_patience or epoch == (fit.stop_at or trial.model.checkpoints)):
                outcome = outcomes[trial.id] = _score(trial, best, split) | {"fit_seconds": seconds}
                if isinstance(model, IterativeModel):
                    outcome |= {"best_epoch": best_epoch, "loss_curve": losses.copy()}
        if len(outcomes) == len(fit.trials):
            return
        resumed = time.perf_counter()
    raise RuntimeError(f"training ended after {len(losses)} of {model.checkpoints} checkpoints")


def _score(trial: Trial, checkpoint: Checkpoint, split: Split) -> Outcome:
    started = time.perf_counter()
    try:
        values = evaluate(trial.model, checkpoint.state, split, trial.metrics).columns()
    except Exception as error:
        return failure(error)
    costs = {"eval_seconds": time.perf_counter() - started, "device": checkpoint.device}
    return {"status": "ok", "train_loss": checkpoint.loss, **costs, **values}


@dataclass
class EarlyStopper:
    """Keeps the checkpoint with the best validation score."""

    trial: Trial
    split: Split
    badness: float = math.inf
    best: tuple[int, Checkpoint] | None = None

    def best_so_far(self, epoch: int, checkpoint: Checkpoint) -> tuple[int, Checkpoint]:
        metric = self._metric()
        value = evaluate(self.trial.model, checkpoint.state, self.split, [metric]).columns()[metric.column]
        badness = math.inf if value is None else metric.badness(value)
        if self.best is None or badness < self.badness:
            self.badness, self.best = badness, (epoch, copy.deepcopy(checkpoint))
        return self.best

    def _metric(self) -> Metric:
        choices = (self.trial.select_by, *self.trial.metrics)
        return next(metric for metric in choices if metric.applies_to(self.trial.model))
