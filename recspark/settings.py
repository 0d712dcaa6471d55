"""What every section of the config shares: strict keys, and errors that name the key and the cause."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator


class InputError(Exception):
    """A bad config or bad input. The message is for the user, and the exit status is 2."""


class Section(BaseModel):
    """A part of the config. It is immutable and refuses keys that it does not know."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return given


S = TypeVar("S", bound=Section)


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is not a valid `kind`, and which one was probably meant."""
    names = list(valid)
    if nearest := difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; the choices are: {', '.join(names) or 'none'}"


def parse(section: type[S], given: Any, *where: str) -> S:
    """Validate `given`, which stands at the keys `where` of the config."""
    try:
        return section.model_validate(given)
    except ValidationError as error:
        raise InputError("\n".join(_explain(fault, where) for fault in error.errors())) from None


def _explain(fault: Any, where: tuple[str, ...]) -> str:
    key = ".".join(str(part) for part in (*where, *fault["loc"])) or "config"
    match fault["type"]:
        case "value_error":
            return f"{key}: {fault['ctx']['error']}"
        case "missing":
            return f"{key}: this key is required"
        case "model_type" | "dict_type":
            return f"{key}: expected keys and values, got {fault['input']!r:.80}"
    return f"{key}: {fault['msg']}, got {fault['input']!r:.80}"


def require(module: str, extra: str, key: str) -> None:
    """Stop unless the optional `module`, which the config asks for at `key`, is installed."""
    if find_spec(module) is None:
        raise InputError(f"{key}: needs {module}; in the recspark checkout, run: pip install '.[{extra}]'")
