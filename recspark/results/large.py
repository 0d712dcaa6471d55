"""Delta tables that are too large to pass through the driver."""

from deltalake import convert_to_deltalake
from pyspark.sql import DataFrame

from recspark.storage import Location


def write_table(frame: DataFrame, table: Location) -> None:
    """The executors write Parquet, and the driver commits it. A table that is already complete is kept."""
    if not (table / "_delta_log").exists():
        frame.write.parquet(table.for_spark, mode="overwrite")
        convert_to_deltalake(table.for_delta)
