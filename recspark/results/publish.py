"""Merge the tables into a catalog, through delta-spark."""

from pyspark.sql import SparkSession

from recspark.results.tables import Tables
from recspark.settings import InputError

KEYS = {"results": ("trial_id", "split", "fold", "sweep_id"), "sweeps": ("sweep_id", "dataset")}


def check(spark: SparkSession) -> None:
    catalog = spark.conf.get("spark.sql.catalog.spark_catalog", "") or ""
    if "delta" not in catalog.lower() and "databricks" not in catalog.lower():
        raise InputError("publish: needs delta-spark; add --properties-file conf/spark/local.conf to spark-submit")


def merge(spark: SparkSession, tables: Tables, schema: str) -> list[str]:
    """Add the rows that the catalog's tables lack, and any new columns. Returns the tables' names."""
    quoted = ".".join(f"`{part}`" for part in schema.split("."))
    spark.sql(f"CREATE SCHEMA IF NOT EXISTS {quoted}")
    for name, keys in KEYS.items():
        rows = spark.read.format("delta").load((tables.output / name).for_spark)
        target, same = f"{quoted}.{name}", " AND ".join(f"old.{key} = new.{key}" for key in keys)
        rows.limit(0).write.saveAsTable(target, "delta", "append", mergeSchema=True)
        spark.sql(
            f"MERGE INTO {target} old USING {{rows}} new ON {same} WHEN NOT MATCHED THEN INSERT *",
            rows=rows,
        )
    return [f"{schema}.{name}" for name in KEYS]
