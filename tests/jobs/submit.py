"""Run the jobs as users do."""

import os
import subprocess
from pathlib import Path

import pyspark
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
LOCAL_CLUSTER = {"SPARK_HOME": str(Path(pyspark.__file__).parent), "SPARK_SCALA_VERSION": "2.13"}


def run(*command, cwd):
    environment = os.environ | LOCAL_CLUSTER
    return subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=environment,
        text=True,
        timeout=400,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def submit(config, folder, *options):
    YAML().dump(config, folder / "config.yaml")
    return run("spark-submit", *options, ROOT / "jobs/sweep.py", "--config", "config.yaml", cwd=folder)
