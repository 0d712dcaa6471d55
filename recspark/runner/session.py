"""The Spark session that a sweep runs in."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from recspark.storage import Location

DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.shuffle.partitions": str(os.cpu_count()),
}


def get_session(name: str) -> SparkSession:
    """The running session, or a new one. Settings given to spark-submit win over the defaults here."""
    if SparkContext._active_spark_context:
        return SparkSession.builder.getOrCreate()
    SparkContext._ensure_initialized(conf=SparkConf(loadDefaults=False).set("spark.ui.showConsoleProgress", "false"))
    conf = SparkConf()
    is_local = conf.get("spark.master", "local").startswith("local")
    if is_local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    for key, value in (DEFAULTS | LOCAL_DEFAULTS if is_local else DEFAULTS).items():
        conf.setIfMissing(key, value)
    if not conf.contains("spark.log.level"):
        _quieten(SparkContext._jvm)
    return SparkSession.builder.appName(f"recspark {name}").config(conf=conf).getOrCreate()


def _quieten(jvm: Any) -> None:
    """`setLogLevel` needs a context, and starting one is noisy."""
    utils = getattr(getattr(jvm.org.apache.spark.util, "Utils$"), "MODULE$")
    is_shell, silently = False, True
    utils.initializeLogIfNecessary(is_shell, silently)
    utils.setLogLevel(jvm.org.apache.logging.log4j.Level.ERROR)


def on_terminal(spark: SparkSession) -> bool:
    """spark-submit stands between Python and the terminal, so its JVM is asked too."""
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    return sys.stdout.isatty() or (submitted and spark._jvm.System.console() is not None)  # type: ignore[union-attr]


@contextmanager
def checkpoints_in(spark: SparkSession, folder: Location) -> Iterator[None]:
    """Without checkpoints, a long ALS run overflows the stack. A session that has a folder keeps it."""
    context = spark.sparkContext
    if context.getCheckpointDir():
        yield
        return
    context.setCheckpointDir(folder.for_spark)
    try:
        yield
    finally:
        context.setCheckpointDir(None)  # type: ignore[arg-type]
