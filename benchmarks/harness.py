"""The data, the clock and the scoring that all benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from benchmarks.memory import Peak
from recspark.evaluation.evaluator import evaluate
from recspark.evaluation.evidence import Split
from recspark.evaluation.metrics import Metric
from recspark.models.base import Model, Resources
from recspark.models.ratings import Ratings

ROOT = Path(__file__).parent.parent


class Seconds(float):
    """A time, with the peak memory of the work."""

    def __new__(cls, seconds, megabytes):
        self = super().__new__(cls, seconds)
        self.megabytes = megabytes
        return self

    def __add__(self, later):
        return Seconds(float(self) + float(later), max(self.megabytes, later.megabytes))

    def __truediv__(self, count):
        return Seconds(float(self) / count, self.megabytes)


class Result(NamedTuple):
    seconds: Seconds
    quality: str = ""


class Benchmark(NamedTuple):
    run: Callable[[], tuple[str, Result, Result]]
    """Returns the peer's name, our result and its result."""
    slow: bool


BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(run=None, *, slow=False):
    """Register a benchmark. A slow one runs only when it is named."""
    if run is None:
        return lambda run: benchmark(run, slow=slow)
    BENCHMARKS[run.__name__] = Benchmark(run, slow)
    return run


def timed(work, repeats=3):
    """The shortest of some runs, and what the last one returned."""
    seconds = []
    with Peak() as peak:
        for _ in range(repeats):
            started = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - started)
    return Seconds(min(seconds), peak.megabytes), result


def ml_1m_files():
    if "RECSPARK_TEST_DATA" not in os.environ:
        sys.exit("Set RECSPARK_TEST_DATA; see docs/benchmarks.md")
    folder = Path(os.environ["RECSPARK_TEST_DATA"], "ml-1m").resolve()
    return {side: str(folder / f"random-{side}.parquet") for side in ("train", "test")}


@cache
def ml_1m():
    """The random split. Peers get these indices as their ids, so that one evaluator scores everyone."""
    train, test = (pd.read_parquet(file).sample(frac=1, random_state=0) for file in ml_1m_files().values())
    both = pd.concat([train, test])
    columns = [pd.factorize(both["user"])[0], pd.factorize(both["item"])[0], both["rating"].to_numpy()]
    sides = (slice(len(train)), slice(len(train), None))
    return Split(*(Ratings.from_arrays(*(c[side] for c in columns), scale=(1, 5)) for side in sides), 4)


def triples(ratings):
    return list(zip(ratings.users.tolist(), ratings.items.tolist(), ratings.values.tolist(), strict=True))


def train(model):
    """On a fresh view of the rows, so that nothing worked out for an earlier fit is at hand."""
    return deque(model.fit(replace(ml_1m().train), Resources()), maxlen=1)[0].state


def quality(model, state, metric):
    metric = Metric.named(metric)
    return f"{metric} {evaluate(model, state, ml_1m(), [metric]).columns()[metric.column]:.4f}"


def our_fit(model, metric, repeats=3):
    seconds, state = timed(lambda: train(model), repeats)
    return Result(seconds, quality(model, state, metric))


class Peer(Model):
    """Lets our evaluator score a peer's model, given as a `Scorer`."""

    rates: bool

    @property
    def predicts_ratings(self):
        return self.rates

    def scorer(self, state, train):
        return state


def peer_quality(scorer, metric):
    return quality(Peer(rates="@" not in metric), scorer, metric)


def run(*command):
    """A whole process, on every core. Returns what it printed."""
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=ROOT, env=environment).stdout


def submit(config, *options):
    """Run a sweep under spark-submit, into an empty output. Returns its results."""
    with tempfile.TemporaryDirectory() as folder:
        YAML().dump({"output": f"{folder}/output", **config}, Path(folder, "config.yaml"))
        run("spark-submit", *options, "jobs/sweep.py", "--config", f"{folder}/config.yaml")
        return pd.read_csv(f"{folder}/output/results.csv")


def rmse_of(predictions):
    """For a peer that predicts the held-out rows itself."""
    return f"rmse {np.sqrt(np.mean((np.clip(predictions, 1, 5) - ml_1m().held_out.values) ** 2)):.4f}"


def our_fit_and_score(model, metric):
    return Result(*timed(lambda: quality(model, train(model), metric)))
