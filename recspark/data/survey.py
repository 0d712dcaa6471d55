"""One pass over the rows: count them, fingerprint them, and stop at what cannot be read or is unclear."""

import logging
from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from recspark.data.config import Dataset
from recspark.data.reading.read import Source
from recspark.data.split import Side
from recspark.models.ratings import Scale
from recspark.settings import InputError, digest

log = logging.getLogger(__name__)

SUSPECT_ZEROS = 0.05
HIGHEST_USUAL_RATING = 100


@dataclass(frozen=True)
class Survey:
    sides: dict[Side, int]
    """Kept rows that are not unrated."""
    unrated: int
    skipped: int
    filtered: int
    scale: Scale | None
    time_range: tuple[float, float] | None
    fingerprint: str

    @classmethod
    def of(cls, rows: DataFrame, sources: list[Source], dataset: Dataset) -> Self:
        groups = _groups(rows)
        if skipped := sum(group.faults for group in groups):
            report = "\n".join(filter(None, (_faults(rows, n, source) for n, source in enumerate(sources))))
            if dataset.bad_rows == "stop":
                raise InputError(f"{report}\nTo leave such rows out, set bad_rows: skip")
            log.warning("Skipping %s", report)
        kept = sorted(group for group in groups if group.kept)
        # The scale is taken before any filter, and never from test.
        seen = [group for group in groups if group.side != Side.TEST and group.rows]
        scale = (dataset.scale or _scale(seen, dataset)) if "rating" in rows.columns else None
        times = [time for group in kept for time in (group.first, group.last) if time is not None]
        return cls(
            sides={side: sum(group.rows for group in kept if group.side == side) for side in Side},
            unrated=sum(group.unrated for group in kept),
            skipped=skipped,
            filtered=sum(group.rows + group.unrated for group in groups if not group.kept),
            scale=scale,
            time_range=(min(times), max(times)) if times else None,
            fingerprint=digest([(group.side, group.rows, group.hash_sum, group.hash_xor) for group in kept], scale),
        )


def _groups(rows: DataFrame) -> list[Row]:
    is_read = F.col("fault").isNull()
    rating = F.when(is_read, F.col("rating") if "rating" in rows.columns else F.lit(1.0))
    time = F.col("timestamp") if "timestamp" in rows.columns else F.lit(None).cast("double")
    content = F.xxhash64("user", "item", rating, time, *(n for n in ("count", "relevant", "fold") if n in rows.columns))
    return (
        rows.groupBy("side", "kept")
        .agg(
            F.count("fault").alias("faults"),
            F.count(rating).alias("rows"),
            F.count_if(is_read & rating.isNull()).alias("unrated"),
            F.count_if(rating == 0).alias("zeros"),
            F.sum(rating).alias("total"),
            F.min(rating).alias("low"),
            F.max(rating).alias("high"),
            F.min(time).alias("first"),
            F.max(time).alias("last"),
            F.sum(F.shiftright(content, 32)).alias("hash_sum"),
            F.bit_xor(content).alias("hash_xor"),
        )
        .collect()
    )


def _faults(rows: DataFrame, number: int, source: Source) -> str | None:
    faults = rows.where(F.col("source") == number).select("fault").dropna()
    examples = "".join(f"\n  {row.fault}" for row in faults.take(5))
    return f"{source.name}: {faults.count():,} bad rows, such as:{examples}" if examples else None


def _scale(groups: list[Row], dataset: Dataset) -> Scale | None:
    if not groups:
        return None
    low, high = min(group.low for group in groups), max(group.high for group in groups)
    zeros, mean = (sum(g[name] for g in groups) / sum(g.rows for g in groups) for name in ("zeros", "total"))
    if high > HIGHEST_USUAL_RATING and mean - low < 0.1 * (high - low):
        raise InputError(
            f"the ratings reach {high:g} and their mean is {mean:.4g}, which suggests counts or a typing error; "
            "set counts: true, or scale: [LOWEST, HIGHEST]"
        )
    if dataset.zeros is None and low == 0 and high > 1 and zeros > SUSPECT_ZEROS:
        raise InputError(
            f"{zeros:.0%} of the ratings are 0, which may mean not rated; set zeros: unrated or zeros: rating"
        )
    return low, high
