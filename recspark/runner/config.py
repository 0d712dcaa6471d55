"""The whole config, composed from the packages' sections."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, field_validator, model_validator

from recspark.data.config import Dataset, PathText, SplitConfig
from recspark.evaluation.metrics import Metric
from recspark.results.config import Catalog, Tracking
from recspark.runner.grid import Grid, expand
from recspark.settings import Section, require
from recspark.storage import Location

MetricName = Annotated[Metric, PlainValidator(lambda name: Metric.named(str(name))), PlainSerializer(str)]
ModelEntry = Annotated[dict[str, Any], BeforeValidator(lambda entry: {} if entry is None else entry)]


class Search(Section):
    method: Literal["grid"] = "grid"


class Config(Section):
    name: str = Field("sweep", min_length=1)
    seed: int = Field(0, ge=0, lt=2**31)
    output: PathText
    datasets: list[Dataset] = Field(min_length=1)
    split: SplitConfig = SplitConfig()
    relevance_threshold: float | None = None
    metrics: list[MetricName] = Field([Metric("ndcg", 10), Metric("rmse"), Metric("mae")], min_length=1)
    select_by: MetricName | None = None
    search: Search = Search()
    mlflow: Tracking | None = None
    publish: Catalog | None = None
    models: dict[str, ModelEntry] = Field(min_length=1)

    @field_validator("mlflow", mode="before")
    @classmethod
    def _switch(cls, given: Any) -> Any:
        return ({} if given else None) if isinstance(given, bool) else given

    @field_validator("metrics")
    @classmethod
    def _distinct(cls, metrics: list[Metric]) -> list[Metric]:
        return list(dict.fromkeys(metrics))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({dataset.name for dataset in self.datasets}) < len(self.datasets):
            raise ValueError("two datasets have the same name")
        if self.select_by and self.select_by not in self.metrics:
            raise ValueError(f"select_by is {self.select_by}, which is not among the metrics")
        if not any(self.lead_by.applies_to(*grid.models) for grid in self.grids):
            raise ValueError(f"select_by is {self.lead_by}, which none of the models has")
        if self.mlflow:
            require("mlflow", "mlflow", "mlflow")
            if not (self.mlflow.tracking_uri or self.location.is_local):
                raise ValueError("a remote output needs mlflow.tracking_uri")
        return self

    @cached_property
    def location(self) -> Location:
        return Location.of(self.output)

    @cached_property
    def grids(self) -> list[Grid]:
        return [expand(label, entry, self.metrics, self.select_by) for label, entry in self.models.items()]

    @cached_property
    def lead_by(self) -> Metric:
        """The metric that orders the leaderboard."""
        models = [model for grid in self.grids for model in grid.models]
        return self.select_by or next(metric for metric in self.metrics if metric.applies_to(*models))
