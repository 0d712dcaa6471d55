"""Whole sweeps as whole processes, Spark's start included."""

import json
import sys
from functools import cache

import pandas as pd

from benchmarks.harness import EVERY_PAIR, Result, benchmark, ml_1m_files, run, submit, timed

GRID = {
    "factors": [32, 64, 128],
    "reg": [0.02, 0.04, 0.06, 0.08],
    "epochs": [20, 40, 60],
    "learning_rate": 0.007,
}


@benchmark
def grid():
    config = {"datasets": [{"name": "ml-1m", **ml_1m_files()}], "metrics": ["rmse"], "models": {"svd": GRID}}
    seconds, results = timed(lambda: submit(config), 3)
    ours = Result(seconds, f"rmse {results.set_index('split').loc['test', 'rmse']:.4f}")
    command = [sys.executable, "benchmarks/cornac_grid.py", *ml_1m_files().values(), json.dumps(GRID)]
    seconds, printed = timed(lambda: run(*command), 2)
    return "Cornac GridSearch", ours, Result(seconds, f"rmse {float(printed.split()[-1]):.4f}")


RANKERS = {
    "ials": {"factors": [32, 64, 128], "reg": [10, 30, 100], "epochs": 10},
    "ease": {"reg": [100, 300, 1000, 3000]},
}


def _on_every_pair(models):
    rankers = ("ials", "ease", "bpr", "ncf")
    return {name: grid | EVERY_PAIR if name in rankers else grid for name, grid in models.items()}


def _qualities(values):
    return ", ".join(f"{name} {value:.4f}" for name, value in sorted(values.items()))


@benchmark
def ranker_grid():
    config = {"datasets": [{"name": "ml-1m", **ml_1m_files()}], "metrics": ["ndcg@10"]}
    seconds, results = timed(lambda: submit(config | {"models": _on_every_pair(RANKERS)}), 2)
    ours = Result(seconds, _qualities(results.query("split == 'test'").set_index("model")["ndcg_at_10"]))
    command = [sys.executable, "benchmarks/irspack_grid.py", *ml_1m_files().values(), json.dumps(RANKERS)]
    seconds, printed = timed(lambda: run(*command), 2)
    return "irspack", ours, Result(seconds, _qualities(json.loads(printed.splitlines()[-1])))


MIXED = {
    "svd": {"factors": [32, 64, 128], "reg": [0.02, 0.04, 0.06], "epochs": [20, 40, 60], "learning_rate": 0.007},
    "svdpp": {"factors": 20, "reg": [0.02, 0.04], "epochs": [10, 20], "learning_rate": 0.007, "schedule": "constant"},
    "item_knn": {"neighbours": [20, 50, 100, 200]},
    "bpr": {"factors": [32, 64], "reg": [0.002, 0.005, 0.01], "epochs": [25, 50, 100], "learning_rate": 0.05},
    "ncf": {"factors": 32, "layers": [64, 32], "negatives": 4, "epochs": [1, 2], "learning_rate": [0.001, 0.003]},
    "als": {"factors": [16, 32], "reg": [0.07, 0.12], "epochs": 10},
}


@cache
def _peers(grids):
    seconds, printed = timed(lambda: run(sys.executable, "-m", "benchmarks.mixed_peers", grids), 1)
    return Result(seconds, _qualities(json.loads(printed.splitlines()[-1])))


def _mixed(without=None, engine="kernels"):
    models = {name: grid for name, grid in MIXED.items() if name != without}
    config = {"datasets": [{"name": "ml-1m", **ml_1m_files()}], "metrics": ["rmse", "mae", "ndcg@10", "recall@10"]}
    config["models"] = _on_every_pair(models) | {"als": models["als"] | {"engine": engine}}
    seconds, results = timed(lambda: submit(config), 2)
    test = results.query("split == 'test'").set_index("model")
    ours = Result(seconds, _qualities(test["rmse"].fillna(test["ndcg_at_10"])))
    return "the fastest for each model", ours, _peers(json.dumps(models))


@benchmark
def mixed():
    return _mixed()


@benchmark
def mixed_mllib():
    return _mixed(engine="mllib")


@benchmark
def mixed_without_svdpp():
    return _mixed(without="svdpp")


@benchmark
def one_launch():
    """Against ourselves, launched once for each trial."""
    grid = GRID | {"factors": 64, "epochs": [20, 40, 60, 80]}
    config = {"datasets": [{"name": "ml-1m", **ml_1m_files()}], "metrics": ["rmse"]}

    def best(grids):
        rows = pd.concat(submit(config | {"models": {"svd": each}}) for each in grids)
        return f"validation rmse {rows.groupby('split')['rmse'].min()['validation']:.4f}"

    singles = [grid | {"reg": reg, "epochs": epochs} for reg in grid["reg"] for epochs in grid["epochs"]]
    return "a launch for each trial", *(
        Result(*timed(lambda grids=grids: best(grids), 1)) for grids in ([grid], singles)
    )
