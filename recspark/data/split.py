"""Give each row a side."""

from enum import IntEnum

from pyspark.sql import Column
from pyspark.sql import functions as F


class Side(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


def uniform(*keys: Column | str) -> Column:
    """A number in (0, 1) that follows from the keys alone, whatever the order and placement of the rows."""
    return (F.shiftrightunsigned(F.xxhash64(*keys), 12) + 0.5) / 2**52


def random_side(validation: float, test: float, seed: int) -> Column:
    """All rows of a pair fall on one side."""
    draw = uniform(F.lit(seed), "user", "item")
    return (
        F.when(draw < test, Side.TEST.value)
        .when(draw < test + validation, Side.VALIDATION.value)
        .otherwise(Side.TRAIN.value)
    )
