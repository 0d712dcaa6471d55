"""The `datasets` and `split` sections of the config."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from recspark.settings import Section

PathText = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v), Field(min_length=1)
]


class Columns(Section):
    """The columns' names in the data, where they are not the usual ones. Null means that there is none."""

    user: str | None = None
    item: str | None = None
    rating: str | None = None
    timestamp: str | None = None


class Synthetic(Section):
    """Generated ratings."""

    users: PositiveInt = 10_000
    items: PositiveInt = 2_000
    ratings: PositiveInt = 500_000
    """Ratings drawn. A user may draw an item again, so somewhat fewer pairs remain."""
    groups: PositiveInt = 12
    """Taste groups."""
    seed: int = Field(0, ge=0, lt=2**31)


class Dataset(Section):
    """Where ratings come from, and how to read them."""

    name: str = Field(min_length=1)
    path: PathText | None = None
    """A file, a folder or a URI."""
    train: PathText | None = None
    validation: PathText | None = None
    test: PathText | None = None
    synthetic: Synthetic | None = None
    dataframe: Any = Field(None, exclude=True)
    """A Spark or pandas DataFrame, from Python."""
    columns: Columns = Columns()
    separator: str | None = Field(None, min_length=1)
    encoding: str | None = None
    date_format: str | None = None
    """A Spark datetime pattern, such as `d/M/y`."""
    zeros: Literal["rating", "unrated"] | None = None
    """What a rating of 0 means."""
    relevance_threshold: float | None = None

    @field_validator("dataframe")
    @classmethod
    def _is_a_dataframe(cls, given: Any) -> Any:
        if given is not None and not hasattr(given, "columns"):
            raise ValueError("expected a Spark or pandas DataFrame; a file goes under path")
        return given

    @field_validator("date_format")
    @classmethod
    def _is_a_spark_pattern(cls, given: str | None) -> str | None:
        if given and not re.fullmatch(r"(?:[yMdEHhmsSaXZz\[\] ,./:_-]|'[^']*')+", given):
            raise ValueError(f"{given!r} is not a Spark pattern such as dd/MM/yyyy HH:mm")
        return given

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.path, self.train, self.synthetic, self.dataframe)) != 1:
            raise ValueError("give exactly one of: path, train with test, synthetic, dataframe")
        if (self.train is None) != (self.test is None) or (self.validation and not self.train):
            raise ValueError("given files need both train and test; validation is optional")
        return self


class SplitConfig(Section):
    """How rows are divided. With given files, only `validation` applies, and is carved from train."""

    method: Literal["random"] = "random"
    validation: float = Field(0.1, gt=0, lt=1)
    test: float = Field(0.1, gt=0, lt=1)
    drop_cold: bool = False
    """Leave out held-out rows whose user or item is not in training."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test together leave nothing to train on")
        return self
