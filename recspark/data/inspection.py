"""What a dataset holds after cleaning, without splitting it."""

from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from tabulate import tabulate

from recspark.data.clean import clean
from recspark.data.config import Dataset
from recspark.data.pairs import merged_value
from recspark.data.reading.read import blaming
from recspark.data.survey import Survey
from recspark.settings import InputError

MAX_BARS = 21
BAR_WIDTH = 40


def inspect(spark: SparkSession, dataset: Dataset) -> dict[str, Any]:
    """`users` and `items` include those that have only unrated rows."""
    cleaned = clean(spark, dataset)
    rows = cleaned.rows
    has_value = F.col("rating").isNotNull() if "rating" in rows.columns else F.lit(True)
    pairs = rows.where("kept").groupBy("user", "item").agg(merged_value(rows, has_value).alias("value")).persist()
    try:
        with blaming(dataset.name):
            survey = Survey.of(rows, cleaned.sources, dataset)
            if not (total := sum(survey.sides.values())):
                raise InputError("there are no ratings" + (" left after the filters" if survey.filtered else ""))
            ratings, low, high, mean = pairs.agg(*(f("value") for f in (F.count, F.min, F.max, F.avg))).collect()[0]
            users, items = (pairs.select(role).distinct().count() for role in ("user", "item"))
            histogram = _histogram(pairs, low, high) if survey.scale else None
    finally:
        pairs.unpersist()
        cleaned.cached.unpersist()
    first, last = (int(time) for time in survey.time_range) if survey.time_range else (None, None)
    values = (float(f"{low:.7g}"), float(f"{high:.7g}"), mean) if survey.scale else (None, None, None)
    return {
        "read_as": {source.name: source.how for source in cleaned.sources},
        "rows": total + survey.unrated + survey.skipped + survey.filtered,
        "bad_rows": survey.skipped,
        "filtered": survey.filtered,
        "unrated": survey.unrated,
        "duplicates": total - ratings,
        "ratings": ratings,
        "users": users,
        "items": items,
        "sparsity": 1 - ratings / (users * items),
        **dict(zip(("rating_min", "rating_max", "rating_mean"), values, strict=True)),
        "first_timestamp": first,
        "last_timestamp": last,
        "histogram": histogram,
    }


def _histogram(pairs: DataFrame, low: float, high: float) -> dict[str, int]:
    """Each rating's count, or where there are many, the counts nearest to evenly spaced ones."""
    values = pairs.select("value").dropna()
    counts = values.groupBy("value").count().take(MAX_BARS + 1)
    if len(counts) > MAX_BARS:
        step = (high - low) / (MAX_BARS - 1)
        counts = values.groupBy(F.rint((F.col("value") - low) / step) * step + low).count().collect()
    return {f"{value:g}": count for value, count in sorted(counts)}


def describe(facts: dict[str, Any]) -> str:
    counts = {
        "rows": "rows read",
        "bad_rows": "  bad, and skipped",
        "filtered": "  filtered out",
        "unrated": "  not rated",
        "duplicates": "  merged into a repeat",
        "ratings": "ratings" if facts["histogram"] else "pairs, without ratings",
        "users": "users",
        "items": "items",
    }
    lines = [(label, f"{facts[key]:,}") for key, label in counts.items()]
    lines.append(("sparsity", f"{facts['sparsity']:.4%}"))
    if facts["first_timestamp"] is not None:
        first, last = (datetime.fromtimestamp(facts[f"{end}_timestamp"], UTC) for end in ("first", "last"))
        lines.append(("time, UTC", f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"))
    if histogram := facts["histogram"]:
        lines.append(("rating", "{rating_min:g} to {rating_max:g}, mean {rating_mean:.4f}".format(**facts)))
        most = max(histogram.values())
        lines += [(f"  {value}", f"{'#' * round(BAR_WIDTH * n / most)} {n:,}") for value, n in histogram.items()]
    read_as = [f"{name}\n  {how}" for name, how in facts["read_as"].items()]
    return "\n".join([*read_as, "", tabulate(lines, tablefmt="plain", disable_numparse=True, preserve_whitespace=True)])
