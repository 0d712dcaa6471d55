import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

import recspark
from tests.samples import taste_frame


@pytest.fixture
def config(tmp_path):
    return {
        "name": "tracked",
        "output": tmp_path,
        "datasets": [{"name": "d", "dataframe": taste_frame()}],
        "metrics": ["rmse", "ndcg@5"],
        "models": {"svd": {"epochs": [3, 40]}},
    }


def test_a_parent_run_has_a_child_for_each_trial(spark, config, tmp_path):
    from mlflow import MlflowClient

    results = recspark.sweep(config | {"mlflow": True}, spark)
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("tracked").experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = {run.data.tags["trial_id"]: run for run in runs if run is not parent}
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert len(children) == 2
    for row in results.itertuples():
        run = children[row.trial_id]
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.data.params["epochs"] == str(row.epochs)
        assert run.data.metrics[f"{row.split}_ndcg_at_5"] == row.ndcg_at_5
        curve = client.get_metric_history(run.info.run_id, f"{row.split}_loss_curve")
        assert [point.value for point in sorted(curve, key=lambda point: point.step)] == list(row.loss_curve)


def test_a_failing_server_costs_no_result(spark, config, tmp_path, caplog):
    class Broken(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(503)

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Broken) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://me:secret@127.0.0.1:{server.server_port}"
        results = recspark.sweep(config | {"mlflow": {"tracking_uri": uri}}, spark)
        server.shutdown()
    assert list(results["status"]) == ["ok"] * 3
    assert (tmp_path / "results.csv").exists()
    assert "MLflow was not updated" in caplog.text
    assert "secret" not in caplog.text
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"me:secret" in file.read_bytes()]


def test_mlflow_catches_up_and_gets_no_duplicates(spark, config, tmp_path):
    from mlflow import MlflowClient

    missed = recspark.sweep(config | {"seed": 1}, spark)
    narrow = recspark.sweep(config | {"mlflow": True}, spark)
    wider = recspark.sweep(config | {"mlflow": True, "models": {"svd": {"epochs": [2, 3]}}}, spark)
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("tracked").experiment_id], "tags.model = 'svd'")
    rows = pd.concat([missed, narrow, wider]).drop_duplicates(["trial_id", "split"])
    assert sorted(run.data.tags["trial_id"] for run in runs) == sorted(set(rows["trial_id"]))
    ids = {run.data.tags["trial_id"]: run.info.run_id for run in runs}
    for row in rows.itertuples():
        assert [point.value for point in client.get_metric_history(ids[row.trial_id], f"{row.split}_rmse")] == [
            row.rmse
        ]
