"""Mirror a sweep to MLflow: a parent run, and a child for each trial."""

import logging
import os
from typing import Any

from recspark.results.config import Tracking
from recspark.results.leaderboard import Leaderboard
from recspark.results.tables import Row
from recspark.storage import Location, redact

log = logging.getLogger(__name__)

# MLflow reads these when it is imported. Its own retries would wait minutes for a server that is down.
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def log_sweep(
    tracking: Tracking, output: Location, name: str, sweep_id: str, rows: list[Row], boards: list[Leaderboard]
) -> list[str]:
    """Returns where it wrote. The rows are already in the table, so a failure here is only a warning."""
    for key, value in ENVIRONMENT.items():
        os.environ.setdefault(key, value)
    uri = tracking.tracking_uri or f"sqlite:///{(output / 'mlflow.db').address}"
    artifacts = None if tracking.tracking_uri else (output / "mlflow-artifacts").for_delta
    try:
        from mlflow import MlflowClient

        client = MlflowClient(uri)
        experiment = _experiment(client, tracking.experiment or name, artifacts)
        leaders = {f"leader.{n}": f"{board.dataset}: {board.leader}" for n, board in enumerate(boards)}
        parent = client.create_run(experiment, run_name=name, tags={"sweep_id": sweep_id, **leaders}).info.run_id
        trials: dict[str, list[Row]] = {}
        for row in rows:
            trials.setdefault(row["trial_id"], []).append(row)
        for trial_rows in trials.values():
            _log_trial(client, experiment, parent, trial_rows)
        client.set_terminated(parent)
    except Exception as error:
        log.warning("MLflow was not updated; the results are safe in the table. %s", redact(str(error)))
        return []
    return [redact(uri)]


def _experiment(client: Any, name: str, artifacts: str | None) -> str:
    from mlflow.exceptions import MlflowException

    try:
        return client.create_experiment(name, artifacts)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return client.get_experiment_by_name(name).experiment_id


def _log_trial(client: Any, experiment: str, parent: str, rows: list[Row]) -> None:
    from mlflow.entities import Metric, Param

    first = rows[0]
    errors = {f"{row['split']}_error": row["error"] for row in rows if row["status"] == "failed"}
    tags = {"mlflow.parentRunId": parent, **{key: first[key] for key in ("trial_id", "dataset", "model")}}
    run = client.create_run(experiment, run_name=first["model"], tags=tags | errors).info.run_id
    metrics = []
    for row in rows:
        split, when = row["split"], int(row["finished_at"].timestamp() * 1000)
        numbers = {key: value for key, value in row.items() if isinstance(value, int | float) and key != "fold"}
        metrics += [Metric(f"{split}_{key}", value, when, 0) for key, value in numbers.items()]
        curve = [(epoch, loss) for epoch, loss in enumerate(row.get("loss_curve") or [], 1) if loss is not None]
        metrics += [Metric(f"{split}_loss_curve", loss, when, epoch) for epoch, loss in curve]
    client.log_batch(run, metrics, [Param(*pair) for pair in first["params"].items()])
    client.set_terminated(run, "FAILED" if errors else "FINISHED")
