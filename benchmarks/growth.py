"""How time and memory grow with the data: python -m benchmarks.growth minhash | factors"""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from contextlib import suppress
from dataclasses import replace

import psutil
from threadpoolctl import threadpool_limits

from benchmarks.harness import ROOT, timed
from recspark.data.config import Dataset, SplitConfig
from recspark.data.prepare import prepare
from recspark.models.base import Resources
from recspark.results.sql import query_output
from recspark.runner.registry import model_class
from recspark.runner.session import get_session
from recspark.settings import InputError
from recspark.storage import Location

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
FACTOR_MODELS = ["svd", "pmf", "nmf", "svdpp", "timesvdpp", "asvd", "bpr", "ials", "bayes_mf"]


def minhash():
    """The validation trial of a sweep. Memory is the peak over all its processes, with shared pages counted once."""
    for users in (5_000, 50_000, 500_000):  # the first also fills the cache of compiled kernels
        data = [{"name": "generated", "synthetic": {"users": users, "items": 10_000, "ratings": 50 * users}}]
        with tempfile.TemporaryDirectory() as output:
            settings = {"output": output, "datasets": data, "metrics": ["rmse"], "models": {"minhash_knn": {}}}
            overrides = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
            command = ["spark-submit", "--driver-memory", "2g", "jobs/sweep.py", *overrides]
            peak, row = _watch(
                psutil.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
                Location.of(output),
            )
        figures = f"{row['fit_seconds']:.0f} | {peak / 1e9:.1f} | {row['neighbour_recall']:.3f}"
        print(f"| {users:,} | {figures} |", flush=True)


def _watch(job, output):
    """The peak memory until the first row lands, and that row."""
    peak, rows = 0, []
    while not rows and job.poll() is None:
        time.sleep(3)
        with suppress(psutil.NoSuchProcess, InputError):
            peak = max(peak, sum(each.memory_full_info().pss for each in [job, *job.children(recursive=True)]))
            rows = query_output(output, "SELECT * FROM results").to_pylist()
    processes = [job, *job.children(recursive=True)]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    psutil.wait_procs(processes, timeout=30)
    return peak, rows[0]


def factors():
    """Ten epochs on one core, with users in proportion to the ratings."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = "--driver-memory 3g pyspark-shell"
    spark, sides = get_session("growth"), []
    with tempfile.TemporaryDirectory() as folder:
        for count in (1_000_000, 10_000_000):
            dataset = Dataset(name="d", synthetic={"users": count // 100, "items": 10_000, "ratings": count})
            sides.append(prepare(spark, dataset, SplitConfig(), 0, Location.of(f"{folder}/{count}")).load("test").train)
    spark.stop()
    print(f"{len(sides[0]):,} and {len(sides[1]):,} training rows")
    for name in FACTOR_MODELS:
        (small_time, small_peak), (time_, peak) = (_cost(model_class(name)(epochs=10), side) for side in sides)
        times = f"{small_time:.2f} | {time_:.2f} | {time_ / small_time:.1f}x"
        print(
            f"| `{name}` | {times} | {small_peak / 1e6:.0f} | {peak / 1e6:.0f} | {peak / small_peak:.1f}x |", flush=True
        )


def _cost(model, train):
    def fit():
        deque(model.fit(replace(train), Resources()), maxlen=1)

    with threadpool_limits(1):
        seconds, _ = timed(fit, 2)
        tracemalloc.start()
        fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


if __name__ == "__main__":
    {"minhash": minhash, "factors": factors}[sys.argv[1]]()
