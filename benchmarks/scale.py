"""The job under load and under faults: python -m benchmarks.scale NAME..."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
lazy from pyspark.ml.recommendation import ALS

import recspark
from benchmarks.harness import ROOT, timed
from recspark.data.config import Synthetic
from recspark.data.synthetic import generate
from recspark.spark.session import get_session
from tests.jobs.standalone import standalone
from tests.jobs.submit import finish, kill, start_sweep, wait_for_a_commit
from tests.samples import sql

os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYTHONPATH": str(ROOT)}
MOSTLY_FOR_PYTHON = ["spark.executor.memory=1g", "spark.executor.pyspark.memory=3g"]
"""How a worker's 4 GB are shared. MLlib has them all for the JVM."""


def generated(ratings):
    """Users in proportion to the ratings, and a fixed catalogue."""
    return {"users": ratings // 100, "items": 10_000, "ratings": ratings}


def sweep(config, folder, *options):
    """Its wall time and peak memory, into `folder`/out."""
    folder.mkdir(exist_ok=True)
    seconds, job = timed(lambda: finish(start_sweep({"output": "out"} | config, folder, *options), 7200), 1)
    assert job.returncode == 0, job.stdout
    return seconds


def tiny_trials(folder):
    """What 1,999 more trials add to a sweep of one, training and scoring included."""
    config = {"datasets": [{"name": "d", "synthetic": {"users": 100, "items": 50, "ratings": 2000}}]}
    one, many = (sweep(config | {"models": {"bias": {"reg": list(range(n))}}}, folder / str(n)) for n in (1, 2000))
    command = ["recspark", "sql", folder / "2000/out", "SELECT count(*), min(rmse) FROM results WHERE status = 'ok'"]
    query, printed = timed(lambda: subprocess.check_output(command, text=True))
    assert printed.split()[-2] == "2001"
    print(f"{one:.1f} s and {many:.1f} s: {(many - one) / 1.999:.1f} ms a trial; the query takes {query:.2f} s")


def kills(folder):
    """SIGKILL at 20 random moments, by turns to the driver's JVM alone and to all its processes."""
    models = {"svd": {"factors": list(range(8, 128)), "epochs": [100, 200]}, "als": {"factors": [4, 6, 8], "epochs": 3}}
    config = {"datasets": [{"name": "d", "synthetic": generated(200_000)}], "models": models}
    seconds, moments, counts = sweep(config, folder / "calm"), random.Random(0), []
    query = "SELECT trial_id, split, fold, status, rmse, ndcg_at_10 FROM results ORDER BY 1, 2"
    for attempt in range(20):
        job = start_sweep({"output": "out"} | config, folder)
        if attempt % 4:  # three in four fall among the fits, and the rest while the job starts
            wait_for_a_commit(job, folder)
        time.sleep(moments.uniform(0, 0.8 if attempt % 4 else 12))
        assert job.poll() is None, "the sweep ended before it could be killed"
        job.kill() if attempt % 2 else kill(job)
        finish(job)
        counts.append(len(sql(folder / "out", query)) if (folder / "out/sweeps").exists() else 0)
    sweep(config, folder)
    table, calm = sql(folder / "out", query), sql(folder / "calm/out", query)
    pd.testing.assert_frame_equal(table, calm, atol=1e-6)
    print(f"The {len(calm)} rows equal those of a calm run of {seconds:.0f} s. Rows after each kill: {counts}")


def on_cluster(folder, ratings, models, *settings):
    """Two standalone workers of one core and 4 GB, and a 2 GB driver. Prints the job, and each winner's test fit."""
    config = {"datasets": [{"name": "d", "synthetic": generated(ratings)}], "metrics": ["ndcg@10"], "models": models}
    with standalone(folder, "4g") as options:
        seconds = sweep(config, folder, *options, "--driver-memory=2g", *(f"--conf={each}" for each in settings))
    print(f"{ratings:,} ratings: the job takes {seconds:.0f} s and {seconds.megabytes / 1000:.1f} GB")
    results = pd.read_csv(folder / "out/results.csv")
    print(results.filter(["model", "split", "reg", "fit_seconds", "eval_seconds", "ndcg_at_10"]), flush=True)


def cluster(folder):
    """The two `als` have one objective. `ials` has as many factors and epochs, and a penalty from validation."""
    shape = {"factors": 32, "epochs": 10, "likes_from": 0}
    als = {"model": "als", "implicit": True, **shape}
    ials = {"model": "benchmarks.cut_up:CutUp", "reg": 300, **shape}
    on_cluster(folder, 25_000_000, {"ials": ials}, *MOSTLY_FOR_PYTHON)
    on_cluster(folder, 25_000_000, {"als": als}, *MOSTLY_FOR_PYTHON)
    on_cluster(folder, 25_000_000, {"mllib": als | {"engine": "mllib"}})


def large_cluster(folder):
    on_cluster(folder, 100_000_000, {"ials": {"factors": 32, "epochs": 10}, "transitions": {}}, *MOSTLY_FOR_PYTHON)


def export(folder):
    """The top 10 of an `als` model for 200,000 users, each side written to disk, in one warm session."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = "--driver-memory 4g pyspark-shell"
    spark, size = get_session("export"), {"users": 200_000, "items": 10_000, "ratings": 6_000_000}
    config = {"output": folder, "datasets": [{"name": "d", "synthetic": size}], "metrics": ["rmse"]}
    config["models"] = {"als": {"factors": 32, "epochs": 1}}
    recspark.sweep(config, spark)
    ours, rows = timed(lambda: recspark.recommend(config, spark, as_evaluated=True), 2)
    ratings = generate(spark, Synthetic(**size)).selectExpr(
        "int(substr(user, 2)) user", "int(substr(item, 2)) item", "rating"
    )
    lists = ALS(rank=32, maxIter=1).fit(ratings).recommendForAllUsers
    theirs, _ = timed(lambda: lists(10).write.parquet(str(folder / "theirs"), "overwrite"), 2)
    print(f"{rows:,} rows in {ours:.1f} s; recommendForAllUsers takes {theirs:.1f} s: {theirs / ours:.1f}x")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            {job.__name__: job for job in (tiny_trials, kills, cluster, large_cluster, export)}[name](Path(folder))
