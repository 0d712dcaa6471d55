"""The models and their parameters, as their declarations give them."""

import inspect
import json
from typing import Any

from tabulate import tabulate

from recspark.models.base import Range
from recspark.models.registry import MODELS, scoring_class


def describe_models() -> str:
    """Markdown that also reads well on a terminal."""
    return "\n\n".join(map(_describe, MODELS))


def _describe(name: str) -> str:
    kind = scoring_class(name)
    schema = kind.model_json_schema().get("properties", {})
    rows = [
        (key, json.dumps(field["default"]).strip('"'), _worth_trying(kind.space.get(key)), _meaning(field))
        for key, field in sorted(schema.items())
    ]
    table = tabulate(rows, ["parameter", "default", "worth trying", "meaning"], "github", disable_numparse=True)
    summary = (inspect.getdoc(kind) or "").split("\n\n")[0]
    return f"## {name}\n\n{summary}" + (f"\n\n{table}" if rows else "")


def _worth_trying(values: Range | list[Any] | None) -> str:
    if isinstance(values, Range):
        return f"{values.low:g} to {values.high:g}"
    return ", ".join(json.dumps(value).strip('"') for value in values or [])


def _meaning(field: dict[str, str]) -> str:
    choices = f" One of: {', '.join(map(str, field['enum']))}." if "enum" in field else ""
    return " ".join(field.get("description", "").split()) + choices
