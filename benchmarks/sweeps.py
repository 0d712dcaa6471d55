"""Whole sweeps as whole processes, Spark's start included."""

import json
import sys

from benchmarks.harness import Result, benchmark, ml_1m_files, run, submit, timed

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
