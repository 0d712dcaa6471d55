"""An entry of `models`, multiplied out into its settings."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, get_origin

from recspark.evaluation.metrics import Metric
from recspark.models.base import Model
from recspark.runner.registry import model_class, model_version
from recspark.settings import InputError, parse, require

MAX_SETTINGS = 100_000


@dataclass(frozen=True)
class Grid:
    label: str
    kind: str
    """The model's registered name, or its import path."""
    version: str
    models: list[Model]
    select_by: Metric


def expand(label: str, entry: dict[str, Any], metrics: list[Metric], preferred: Metric | None) -> Grid:
    """`preferred` is the sweep's `select_by`."""
    params = dict(entry)
    kind, own = str(params.pop("model", label)), params.pop("select_by", None)
    try:
        models = _settings(model_class(kind), params, label)
        choices = [Metric.named(str(own))] if own else [preferred, *metrics] if preferred else metrics
    except ValueError as error:
        raise InputError(f"models.{label}: {error}") from None
    if choices[0] not in metrics:
        raise InputError(f"models.{label}.select_by: {choices[0]} is not among the metrics")
    if not (usable := [metric for metric in choices if metric.applies_to(*models)]):
        raise InputError(f"models.{label}: {kind} only ranks, so it needs a top-k metric such as ndcg@10")
    return Grid(label, kind, model_version(kind), models, usable[0])


def _settings(kind: type[Model], params: dict[str, Any], label: str) -> list[Model]:
    for module, extra in kind.needs.items():
        require(module, extra, f"models.{label}")
    axes = {name: _axis(kind, name, value) for name, value in params.items()}
    for name, values in axes.items():
        if not values:
            raise ValueError(f"{name} is an empty list")
    if (size := math.prod(map(len, axes.values()))) > MAX_SETTINGS:
        raise ValueError(f"the grid has {size:,} settings, and the limit is {MAX_SETTINGS:,}")
    settings = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    models = (parse(kind, setting, "models", label) for setting in settings)
    return list({model.model_dump_json(): model for model in models}.values())


def _axis(kind: type[Model], name: str, value: Any) -> list[Any]:
    """A list is an axis. Where the parameter is itself a list, only a list of lists is."""
    if not isinstance(value, list | tuple):
        return [value]
    field = kind.model_fields.get(name)
    if field and get_origin(field.annotation) in (tuple, list) and not any(isinstance(v, list | tuple) for v in value):
        return [value]
    return list(value)
