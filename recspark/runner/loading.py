"""From a YAML file and `--set` overrides to a validated config."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from recspark.runner.config import Config
from recspark.settings import InputError, parse


def load_config(source: Mapping[str, Any] | str | PathLike[str], overrides: Iterable[str] = ()) -> Config:
    settings = dict(source) if isinstance(source, Mapping) else _parse_yaml(Path(source), str(source))
    for override in overrides:
        key, equals, value = override.partition("=")
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, got {override!r}")
        settings = _replace(settings, key.split("."), _parse_yaml(value, f"--set {key}"), key)
    return parse(Config, settings)


def _parse_yaml(source: Path | str, name: str) -> Any:
    """YAML 1.2, in which 1e-2 is a number and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(source)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None


def _replace(node: Any, steps: list[str], value: Any, key: str) -> Any:
    """A copy of `node` with `value` at the end of `steps`. A step into a list is a position."""
    if not steps:
        return value
    step, *rest = steps
    if isinstance(node, list):
        if not (step.isdecimal() and int(step) < len(node)):
            raise InputError(f"--set {key}: {step!r} is not a position in that list, from 0 to {len(node) - 1}")
        return [_replace(entry, rest, value, key) if n == int(step) else entry for n, entry in enumerate(node)]
    entries = node if isinstance(node, dict) else {}
    return {**entries, step: _replace(entries.get(step), rest, value, key)}
