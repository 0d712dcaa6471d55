"""Find out which collaborative-filtering model to ship."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping
    from os import PathLike
    from typing import Any

    from pandas import DataFrame
    from pyspark.sql import SparkSession

__version__ = "0.1.0.dev0"


def sweep(config: Mapping[str, Any] | str | PathLike[str], spark: SparkSession | None = None) -> DataFrame:
    """Run a sweep and return its results: a row for each trial and split, a column for each parameter.

    `config` is a YAML file or the same settings as a dict. Without `spark`, the active session is used,
    or a local one is started. A bad config or bad input raises `recspark.settings.InputError`.
    """
    from recspark.runner.loading import load_config
    from recspark.runner.sweep import run_sweep

    return run_sweep(load_config(config), spark)
