"""Read a source into rows of user, item, rating and timestamp."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.data import cells
from recspark.data.columns import find_roles, is_book_crossing, zero_is_unrated
from recspark.data.config import Dataset
from recspark.data.layout import Layout, find_layout
from recspark.data.parquet import read_parquet
from recspark.settings import InputError
from recspark.storage import Location

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")


@dataclass(frozen=True)
class Source:
    """`rows` has `user`, `item`, and `rating` and `timestamp` where the source has them.

    A row that could not be read has its cause and its cells in `fault`. An empty rating cell is null.
    """

    name: str
    rows: DataFrame
    how: str
    cheap_to_repeat: bool = False


def read_path(spark: SparkSession, path: str, dataset: Dataset) -> Source:
    location = Location.of(path)
    try:
        files = location.files()
        if not files:
            raise InputError("no such file, or an empty folder")
        if (location / "_delta_log").exists():
            raise InputError("this is a Delta table, whose files cannot be read one by one")
        if files[0].head(4) == b"PAR1":
            rows, how = _normalise_typed(read_parquet(spark, location, files[0]), dataset)
            return Source(str(location), rows, f"Parquet; {how}", cheap_to_repeat=True)
        return _read_text(spark, location, files, dataset)
    except (InputError, OSError) as error:
        raise InputError(f"{location}: {error}") from None


def read_dataframe(spark: SparkSession, frame: Any, dataset: Dataset, name: str) -> Source:
    table = frame if isinstance(frame, DataFrame) else spark.createDataFrame(frame)
    return Source(name, *_normalise_typed(table, dataset))


def _normalise_typed(table: DataFrame, dataset: Dataset) -> tuple[DataFrame, str]:
    numeric = [isinstance(field.dataType, T.NumericType) for field in table.schema]
    names = table.columns
    roles = find_roles(names, numeric, dataset.columns)
    return _interpret(_normalise(table.toDF(*_positions(names)), roles, dataset.date_format), roles, names, dataset)


def _read_text(spark: SparkSession, location: Location, files: list[Location], dataset: Dataset) -> Source:
    """Files are grouped by layout, since those in one folder may differ in it."""
    groups: dict[str, tuple[Layout, list[str]]] = {}
    for file in files:
        layout = find_layout(file, dataset)
        key = repr((str(layout), layout.names, layout.above, layout.splittable))
        groups.setdefault(key, (layout, []))[1].append(file.for_spark_reader)
    parts = [_read_layout(spark, layout, paths, dataset) for layout, paths in groups.values()]
    how = "; and ".join(how for _, how in parts)
    if len({tuple(rows.columns) for rows, _ in parts}) > 1:
        raise InputError(f"the files do not all have the same columns: {how}")
    return Source(str(location), reduce(DataFrame.unionByName, (rows for rows, _ in parts)), how)


def _read_layout(spark: SparkSession, layout: Layout, paths: list[str], dataset: Dataset) -> tuple[DataFrame, str]:
    names = layout.names
    samples = [[row[n] for row in layout.sample if n < len(row) and row[n]] for n in range(len(names))]
    roles = find_roles(names, [any(map(_NUMBER.fullmatch, sample)) for sample in samples], dataset.columns)
    date_format = dataset.date_format
    if "timestamp" in roles and date_format is None:
        date_format = cells.numeric_date_format(samples[roles["timestamp"]])

    # One more column than the header has shows a row that spills over, as an unquoted "3,5" does.
    positions = _positions([*names, "spill"])
    table = spark.read.csv(
        paths,
        schema=", ".join(f"{position} string" for position in positions),
        sep=layout.separator,
        encoding=layout.encoding,
        multiLine=not layout.splittable,
        escape="\\" if is_book_crossing(names) else '"',
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )
    used = [F.coalesce(F.col(positions[n]), F.lit("")) for n in roles.values()]
    not_data = {tuple(row[n] if n < len(row) else "" for n in roles.values()) for row in [[], *layout.above]}
    matches = (reduce(and_, (c == text for c, text in zip(used, row, strict=True))) for row in sorted(not_data))
    ids = F.concat(*used[:2])
    faults = {
        "more cells than the header has": F.col(positions[-1]) != "",
        f"not {layout.encoding} text; set encoding": ids.contains("\ufffd") | ~F.is_valid_utf8(ids),
    }
    rows = _normalise(table.where(~reduce(or_, matches)), roles, date_format, faults)
    rows, how = _interpret(rows, roles, names, dataset)
    return rows, f"{layout}; {how}"


def _normalise(
    table: DataFrame, roles: dict[str, int], date_format: str | None, faults: dict[str, Column] | None = None
) -> DataFrame:
    fields = table.schema.fields
    raw = {role: (F.col(fields[n].name), fields[n].dataType) for role, n in roles.items()}
    values = {role: cells.as_id(*raw[role]) for role in ("user", "item")}
    if "rating" in raw:
        values["rating"] = cells.as_rating(*raw["rating"])
    if "timestamp" in raw:
        values["timestamp"] = cells.as_seconds(*raw["timestamp"], date_format)

    causes = {"rating": "the rating is not a number", "timestamp": "the time cannot be read; set date_format"}
    checks = dict(faults or {})
    for role in values:
        unread = F.col(role).isNull()
        checks[causes.get(role, f"no {role} id")] = unread & ~cells.is_blank(*raw[role]) if role in causes else unread
    cause = F.coalesce(*(F.when(check, text) for text, check in checks.items()))
    shown = F.concat_ws(" | ", *(F.coalesce(cell.cast("string"), F.lit("")) for cell, _ in raw.values()))
    fault = F.when(reduce(or_, checks.values()), F.concat(shown, F.lit("  ("), cause, F.lit(")")))
    return table.withColumns(values).select(*values, fault.alias("fault"))


def _positions(names: Sequence[str]) -> list[str]:
    """Users' column names never enter a query."""
    return [f"c{n}" for n in range(len(names))]


def _interpret(rows: DataFrame, roles: dict[str, int], names: Sequence[str], dataset: Dataset) -> tuple[DataFrame, str]:
    """Settle what a rating of zero means, and say how the columns were taken."""
    how = ", ".join(f"{role} = {names[n]!r}" for role, n in roles.items())
    if "rating" not in roles:
        return rows, f"{how}, no ratings"
    if dataset.zeros == "unrated" or (dataset.zeros is None and zero_is_unrated(names)):
        return rows.withColumn("rating", F.when(F.col("rating") != 0, F.col("rating"))), f"{how}, 0 = not rated"
    return rows, how
