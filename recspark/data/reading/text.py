"""Have Spark read text files: delimited, JSON Lines, or the Netflix Prize's blocks."""

import json
import re
from contextlib import suppress
from functools import reduce
from operator import add, and_, or_

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.data.config import Dataset
from recspark.data.reading.columns import candidates
from recspark.data.reading.head import MAX_LINE_BYTES, TOO_LONG, Head
from recspark.data.reading.layout import Layout, find_layout
from recspark.data.reading.table import Table, positions
from recspark.settings import InputError
from recspark.storage import Location

_FILM = r"^(\d+):$"


def open_text(spark: SparkSession, files: list[Location], dataset: Dataset) -> list[Table]:
    """A table for each layout, since the files of one folder may differ in it."""
    first = Head.of(files[0], dataset.encoding)
    paths = [file.for_spark_reader for file in files]
    if re.match(_FILM, first.first_line):
        return [_netflix(spark, paths)]
    if re.match(r'\[\s*(\{|$)|\{\s*("|$)', first.first_line):
        return [_json_lines(spark, paths, first)]
    groups: dict[str, tuple[Layout, list[str]]] = {}
    for file, path in zip(files, paths, strict=True):
        head = first if file is files[0] else Head.of(file, dataset.encoding)
        if head.first_line:
            try:
                layout = find_layout(head, dataset)
            except InputError as error:
                raise InputError(f"in {file.name}, {error}" if len(files) > 1 else error) from None
            key = repr((str(layout), layout.escape, layout.names, layout.above, layout.splittable))
            groups.setdefault(key, (layout, []))[1].append(path)
    if not groups:
        raise InputError("the file is empty")
    return [_delimited(spark, paths, layout, dataset) for layout, paths in groups.values()]


def _delimited(spark: SparkSession, paths: list[str], layout: Layout, dataset: Dataset) -> Table:
    # One more column than there are names shows a row that spills over, as an unquoted "3,5" does.
    names = positions(len(layout.names) + 1)
    table = spark.read.csv(
        paths,
        schema=", ".join(f"{name} string" for name in names),
        sep=layout.separator,
        encoding=layout.encoding,
        multiLine=not layout.splittable,
        escape=layout.escape,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )
    cells = [F.coalesce(F.col(name), F.lit("")) for name in names]
    not_data = ([*row, *[""] * len(cells)] for row in [[], *filter(any, layout.above)])
    matches = (reduce(and_, (cell == text for cell, text in zip(cells, row, strict=False))) for row in not_data)
    ids = F.concat(*(cells[n] for role in ("user", "item") for n in candidates(role, layout.names, dataset)))
    faults = {
        TOO_LONG: reduce(add, map(F.octet_length, cells)) > MAX_LINE_BYTES,
        "more cells than there are columns": cells[-1] != "",
        **_undecoded(ids, layout.encoding),
    }
    return Table(table.where(~reduce(or_, matches)), layout.names, str(layout), layout.sample, faults)


def _undecoded(text: Column, encoding: str) -> dict[str, Column]:
    return {f"not {encoding} text; set encoding": text.contains("\ufffd") | ~F.is_valid_utf8(text)}


def _lines(spark: SparkSession, paths: list[str], encoding: str) -> DataFrame:
    """Spark's text reader knows only UTF-8, so its CSV reader takes each line as one cell."""
    lines = spark.read.csv(paths, "line string", "\x1f", encoding, quote="", multiLine=encoding == "UTF-16")
    return lines.where(F.col("line").rlike(r"\S"))


def _json_lines(spark: SparkSession, paths: list[str], head: Head) -> Table:
    """Numbers are read as they are written, so that an id stays exact."""
    records = []
    for line in head.lines:
        with suppress(ValueError, RecursionError):
            records.append(json.loads(line, parse_int=str, parse_float=str))
    records = [record for record in records if isinstance(record, dict)]
    if not (records and head.first_line.startswith('{"') | head.first_line.startswith("{ ")):
        raise InputError("this JSON does not have one object on each line; save it as JSON Lines")
    names = list(dict.fromkeys(name for record in records for name in record))
    schema = T.StructType([T.StructField(name, T.StringType()) for name in [*names, "_corrupt_record"]])
    parsed = _lines(spark, paths, head.encoding).select(F.from_json("line", schema).alias("record"), "line")
    cells = parsed.select("record.*", "line").toDF(*positions(len(names)), "broken", "line")
    faults = {
        TOO_LONG: F.octet_length("line") > MAX_LINE_BYTES,
        "not a JSON object": F.col("broken").isNotNull(),
        **_undecoded(F.col("line"), head.encoding),
    }
    sample = [[cell if isinstance(cell := record.get(name), str) else "" for name in names] for record in records]
    return Table(cells, names, f"{head.encoding} JSON Lines", sample, faults)


def _netflix(spark: SparkSession, paths: list[str]) -> Table:
    """A line such as `24:` names the film that the lines below it rate."""
    lines = spark.read.text(paths).select(
        F.trim("value").alias("line"),
        "_metadata.file_path",
        "_metadata.file_block_start",
        F.monotonically_increasing_id().alias("place"),
    )
    so_far = Window.partitionBy("file_path").orderBy("file_block_start", "place")
    film = F.last(F.nullif(F.regexp_extract("line", _FILM, 1), F.lit("")), ignorenulls=True).over(so_far)
    rows = lines.withColumn("film", film).where((F.col("line") != "") & ~F.col("line").rlike(_FILM))
    cells = rows.select("film", *(F.get(F.split("line", ","), n) for n in range(3))).toDF(*positions(4))
    return Table(cells, ["movie", "user", "rating", "date"], "the Netflix Prize's layout", [])
