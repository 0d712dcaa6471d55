"""Spark SQL and `publish`, with the real delta-spark jar."""

import os

import pandas as pd
import pytest

import recspark
from recspark.settings import InputError
from tests.jobs.submit import run, submit, with_delta
from tests.samples import taste_frame

pytestmark = pytest.mark.spark

CONFIG = {
    "output": "out",
    "datasets": [{"name": "d", "path": "ratings.csv"}],
    "models": {"bias": {"reg": [1, 9]}},
    "publish": "nightly",
}


def test_results_reach_a_catalog_once_and_spark_sql_reads_both(tmp_path):
    taste_frame().to_csv(tmp_path / "ratings.csv", index=False)
    options = with_delta(tmp_path)
    for metrics in (["rmse"], ["rmse", "ndcg@5"]):
        job = submit(CONFIG | {"metrics": metrics}, tmp_path, *options)
        if "unresolved dependency" in job.stdout and not os.environ.get("CI"):
            pytest.skip("the delta-spark jar cannot be fetched")
        assert job.returncode == 0, job.stdout

    counts = "count(*), count(ndcg_at_5), count_if(params['reg'] = '9.0'), round(min(rmse), 6)"
    sources = ["nightly.results", f"delta.`{tmp_path}/out/results`"]
    queries = [f"SELECT 'answer', {counts} FROM {source}" for source in sources]
    job = run(
        "spark-sql",
        *options,
        "-e",
        ";".join([*queries, "SELECT 'answer', count(*) FROM nightly.sweeps"]),
        cwd=tmp_path,
    )
    answers = [
        [float(cell) for cell in line.split()[1:]] for line in job.stdout.splitlines() if line.startswith("answer")
    ]
    results = pd.read_csv(tmp_path / "out/results.csv")
    expected = [6, 3, 2 * (results["reg"] == 9).sum(), round(results["rmse"].min(), 6)]
    assert answers == [expected, expected, [2]], job.stdout


def test_publish_without_the_jar_is_refused_before_training(spark, tmp_path):
    with pytest.raises(InputError, match="publish: needs delta-spark"):
        recspark.sweep(CONFIG | {"output": tmp_path}, spark)
