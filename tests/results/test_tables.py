from concurrent.futures import ThreadPoolExecutor

import pytest

from recspark.cli import main
from recspark.results.sql import query_output
from recspark.results.tables import Tables
from recspark.storage import Location, redact


@pytest.mark.parametrize("attempt", range(10))
def test_sweeps_with_different_metrics_can_create_one_table_at_once(tmp_path, attempt):
    output, metrics = Location.of(str(tmp_path)), ["rmse", "mae", "ndcg_at_5", "auc"]

    def sweep(metric):
        tables = Tables.open(output, [metric])
        for number in range(3):
            tables.results.append([{"trial_id": f"{metric}{number}", metric: 1.0}])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sweep, metrics))
    sums = query_output(output, f"SELECT {', '.join(f'sum({m}) AS {m}' for m in metrics)} FROM results")
    assert sums.to_pylist() == [dict.fromkeys(metrics, 3)]


def test_the_sql_command(tmp_path, capsys):
    rows = [{"model": "007", "params": {"reg": "0.10"}, "rmse": 0.5}]
    Tables.open(Location.of(str(tmp_path)), ["rmse"]).results.append(rows)
    assert main(["sql", str(tmp_path), "SELECT model, params['reg'] AS reg, rmse FROM results"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["007", "0.10", "0.5"]
    assert main(["sql", str(tmp_path), "SELECT model FROM results WHERE false"]) == 0
    assert main(["sql", str(tmp_path), "SELECT nothing FROM results"]) == 2
    assert "nothing" in capsys.readouterr().err
    assert main(["sql", str(tmp_path / "elsewhere"), "SELECT 1"]) == 2


def test_credentials_in_a_uri_are_hidden():
    assert redact("at postgresql://me:p@ss@db/x, s3://b/a@b") == "at postgresql://***@db/x, s3://b/a@b"
