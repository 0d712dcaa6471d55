"""Every command through every interface, in seconds: python -m benchmarks.commands [SHAPE]...

The sweep is `ials` and `popularity`, and ranks for 5,000 users. Python calls share a warm session.
"""

import os
import sys
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

import recspark
from benchmarks.harness import run, timed
from benchmarks.shapes import SHAPES
from recspark.data.config import Synthetic
from recspark.data.synthetic import generate
from recspark.spark.session import get_session

MODELS = {"ials": {"factors": 32, "epochs": 5}, "popularity": {}}


def file_of(shape, spark, folder):
    if "path" in shape:
        return str(shape["path"])
    generate(spark, Synthetic(**shape["synthetic"])).write.csv(f"{folder}/ratings", header=True)
    return f"{folder}/ratings"


def cases(path, spark, folder):
    def config(name, models=MODELS):
        settings = {"output": f"{folder}/{name}", "datasets": [{"name": "d", "path": path}], "models": models}
        YAML().dump(settings | {"split": {"sample_users": 5000}}, file := Path(folder, f"{name}.yaml"))
        return str(file)

    command, submit, python = map(config, ("command", "submit", "python"))
    reranker = config("reranker", MODELS | {"reranker": {}})

    def recommend(*options):
        return lambda: run("recspark", "recommend", "--config", command, "--model=ials", *options)

    return {
        "recspark --help": lambda: run("recspark", "--help"),
        "recspark inspect": lambda: run("recspark", "inspect", path),
        "recspark sweep": lambda: run("recspark", "sweep", "--config", command),
        "recspark sweep --eval-only": lambda: run("recspark", "sweep", "--config", command, "--eval-only"),
        "recspark recommend": recommend(),
        "recspark recommend --similar": recommend("--similar"),
        "recspark recommend --vectors": recommend("--vectors"),
        "recspark report": lambda: run("recspark", "report", f"{folder}/command"),
        "recspark leaderboard": lambda: run("recspark", "leaderboard", f"{folder}/command"),
        "recspark sql": lambda: run("recspark", "sql", f"{folder}/command", "SELECT * FROM leaderboard"),
        "recspark clean": lambda: run("recspark", "clean", f"{folder}/command"),
        "jobs/sweep.py": lambda: run("spark-submit", "jobs/sweep.py", "--config", submit),
        "jobs/recommend.py": lambda: run("spark-submit", "jobs/recommend.py", "--config", submit, "--model=ials"),
        "recspark.sweep()": lambda: recspark.sweep(python, spark),
        "recspark.recommend()": lambda: recspark.recommend(python, spark, model="ials"),
        "recspark.load_run()": lambda: recspark.load_run(f"{folder}/python").models["ials"].recommend(["u1"]),
        "recspark.sweep() with reranker": lambda: recspark.sweep(reranker, spark),
    }


if __name__ == "__main__":
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = get_session("commands")
    for name in sys.argv[1:] or SHAPES:
        print(f"\n## {name}")
        with tempfile.TemporaryDirectory() as folder:
            for label, case in cases(file_of(SHAPES[name], spark, folder), spark, folder).items():
                print(f"{label}: {timed(case, 1)[0]:.1f}", flush=True)
