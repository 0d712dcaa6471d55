"""Every model, metric and split on data of many shapes: python -m benchmarks.shapes [SHAPE]... [--models NAME...]

Models run at their defaults, but for one epoch, and are scored on validation. A trial that takes a minute is cut off.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from recspark.config.loading import load_config
from recspark.data.config import Dataset, SplitConfig
from recspark.data.prepare import prepare
from recspark.data.summary import Summary
from recspark.evaluation.metrics import FORMULAS
from recspark.fitting.checks import check_data
from recspark.fitting.scheduler import Scheduler
from recspark.jobs.run import start
from recspark.models.registry import MODELS, scoring_class
from recspark.results.schemas import results_schema
from recspark.settings import InputError
from recspark.spark.session import get_session
from recspark.storage import Location
from recspark.tuning.plan import Plan
from recspark.tuning.progress import Progress

REAL = Path(os.environ.get("RECSPARK_TEST_DATA", "."))
SHAPES = {
    "tiny": {"synthetic": {"users": 60, "items": 80, "ratings": 1000}},
    "movietweetings": {"path": REAL / "movietweetings/ratings.dat"},
    "tall": {"synthetic": {"users": 1_000_000, "items": 2000, "ratings": 10_000_000}},
    "wide": {"synthetic": {"users": 10_000, "items": 500_000, "ratings": 10_000_000}},
    "skewed": {"synthetic": {"users": 100_000, "items": 50_000, "ratings": 10_000_000, "groups": 1}},
}
NEED_MORE = ("precomputed", "buy_again", "reranker")
"""They need lists, repeats or other models' winners. benchmarks.commands has the last."""


def time_splits(spark, dataset, folder):
    for method in ("random", "per_user", "time", "leave_last", "kfold", "users"):
        started = time.perf_counter()
        try:
            prepare(spark, Dataset(**dataset), SplitConfig(method=method), 0, Location.of(folder) / method)
            print(f"split {method}: {time.perf_counter() - started:.1f}", flush=True)
        except InputError as error:
            print(f"split {method}: {error}")


def time_models(spark, dataset, folder, names):
    """Prints each one's seconds to fit, and to score all held-out pairs and 1,000 users' lists."""
    models = {name: {"epochs": 1} if "epochs" in scoring_class(name).model_fields else {} for name in names}
    settings = {"output": folder, "datasets": [dataset], "split": {"sample_users": 1000}, "timeout": "1m"}
    settings |= {"metrics": [name.replace("@k", "@10") for name in FORMULAS], "select_by": "ndcg@10"}
    config = load_config(settings | {"models": models})
    with start(config, spark) as run:
        dispatcher, source = run.dispatcher(), config.resolved_datasets[0]
        summary = Summary(run.prepare(source, config.split))
        run.tables.results.columns |= results_schema(config.metrics, summary.test.parts)
        for name in names:
            try:
                check_data(load_config(settings | {"models": {name: models[name]}}), source, summary, dispatcher)
            except InputError as error:
                print(f"{name}: refused, {error}")
                del models[name]
        config, versions = load_config(settings | {"models": models}), dict.fromkeys(models, "")
        plan = Plan(config, [summary.data], versions, run.tables.results, run.id, dispatcher.has_files)
        plan.seeds, plan.ready = 0, [replace(fit, then_test=False) for fit in plan.ready]  # so no winner is tested
        Scheduler(dispatcher, plan, Progress(plan.ready, 0, False, False)).run()
    for (_, name), study in plan.studies.items():
        (row,) = study.rows.values()
        print(f"{name}: {row['error'] or '{fit_seconds:.1f} + {eval_seconds:.1f}'.format_map(row)}", flush=True)


if __name__ == "__main__":
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_SUBMIT_ARGS": "--driver-memory 4g pyspark-shell"}
    parser = argparse.ArgumentParser()
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--models", nargs="+", help="only these, and no splits")
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        print(f"\n## {shape}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            case = get_session("shapes"), {"name": shape, **SHAPES[shape]}, folder
            if not arguments.models:
                time_splits(*case)
            time_models(*case, arguments.models or [name for name in MODELS if name not in NEED_MORE])
