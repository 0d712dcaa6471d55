from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from recspark.cli import main
from recspark.evaluation.metrics import Metric
from recspark.redaction import learn_secrets, redact
from recspark.results.sql import query_output
from recspark.results.tables import Tables
from recspark.settings import InputError
from recspark.storage import Location


@pytest.mark.parametrize("attempt", range(4))
def test_sweeps_with_different_metrics_can_create_one_table_at_once(tmp_path, attempt):
    output, metrics = Location.of(str(tmp_path)), ["rmse", "mae", "ndcg_at_5", "auc"]

    def sweep(metric):
        tables = Tables.open(output, [Metric.named(metric.replace("_at_", "@"))])
        for number in range(3):
            tables.results.append([{"trial_id": f"{metric}{number}", metric: 1.0}])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sweep, metrics))
    sums = query_output(output, f"SELECT {', '.join(f'sum({m}) AS {m}' for m in metrics)} FROM results")
    assert sums.to_pylist() == [dict.fromkeys(metrics, 3)]


def row(number, sweep, status="ok"):
    key = {"trial_id": f"t{number}", "split": "validation", "fold": 0}
    return key | {"sweep_id": sweep, "status": status, "finished_at": datetime.now(UTC)}


def test_rivals_that_finish_the_same_trials_double_no_row_and_agree_on_them(tmp_path):
    output = Location.of(tmp_path)

    def sweep(name):
        results = Tables.open(output).results
        return [results.record([row(number, name)])[0]["sweep_id"] for number in range(80)]

    with ThreadPoolExecutor(3) as pool:
        one, two, three = pool.map(sweep, "abc")
    assert one == two == three
    results = Tables.open(output).results
    assert sorted(each["trial_id"] for each in results.rows()) == sorted(f"t{number}" for number in range(80))
    assert len(results.delta.file_uris()) < 30


def test_a_failure_does_not_stand_in_the_way_of_a_result(tmp_path):
    results = Tables.open(Location.of(tmp_path)).results
    for status in ("failed", "ok", "failed"):
        results.record([row(1, "s", status)])
    assert sorted(each["status"] for each in results.rows()) == ["failed", "ok"]
    assert [each["status"] for each in results.standing(["t1"]).values()] == ["ok"]


def test_a_folder_of_other_files_is_never_made_a_table(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/mine.txt").touch()
    with pytest.raises(InputError, match="files that recspark did not make"):
        Tables.open(Location.of(tmp_path))


def test_the_sql_command(tmp_path, capsys):
    rows = [{"model": "007", "params": {"reg": "0.10"}, "rmse": 0.5}]
    Tables.open(Location.of(str(tmp_path)), [Metric("rmse")]).results.append(rows)
    assert main(["sql", str(tmp_path), "SELECT model, params['reg'] AS reg, rmse FROM results"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["007", "0.10", "0.5"]
    assert main(["sql", str(tmp_path), "SELECT model FROM results WHERE false"]) == 0
    assert main(["sql", str(tmp_path), "SELECT nothing FROM results"]) == 2
    assert "nothing" in capsys.readouterr().err
    assert main(["sql", str(tmp_path / "elsewhere"), "SELECT 1"]) == 2


def test_credentials_in_a_uri_are_hidden():
    assert redact("at postgresql://me:p@ss@db/x, s3://b/a@b") == "at postgresql://***@db/x, s3://b/a@b"
    assert redact("https://tok3n@host/a?x=1&sig=abc&X-Amz-Security-Token=d") == (
        "https://***@host/a?x=1&sig=***&X-Amz-Security-Token=***"
    )
    assert redact("s3://key:se/cret@bucket/a http://host:80/a@b") == "s3://***@bucket/a http://host:80/a@b"
    with pytest.raises(InputError, match=r"^output: cannot write to s3://\*\*\*@bucket: an S3 address cannot hold"):
        Tables.open(Location.of("s3://key:se/cret@bucket"))
    assert redact("abfss://container@account/a") == "abfss://container@account/a"


def test_secret_settings_are_hidden_wherever_they_turn_up():
    learn_secrets([("spark.hadoop.fs.s3a.secret.key", "hunter2hunter2"), ("spark.app.name", "nightly")])
    assert str(InputError("nightly failed with hunter2hunter2")) == "nightly failed with ***"
