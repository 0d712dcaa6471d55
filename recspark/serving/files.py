"""The files of a saved model. docs/serving.md has the format."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recspark.evaluation.fallback import recent_popularity
from recspark.evaluation.rules import ListRules
from recspark.models.base import Model, State
from recspark.models.ratings import Array, Log, Ratings
from recspark.serving.arrays import ReadArrays, Streamed, into_memory, read_arrays, write_arrays
from recspark.serving.checks import (
    check_about,
    check_fallback,
    check_ids,
    check_pairs,
    check_rules,
    check_state,
    check_types,
)
from recspark.settings import InputError
from recspark.storage import Location

FORMAT = 2
FILES = ("model.json", "arrays.npz", "users.parquet", "items.parquet")
_ROWS = ("starts", "items", "values", "times")
_FURTHER = ("unrated", "seen_only", "excluded")


class Contents(NamedTuple):
    """Of `arrays.npz`."""

    state: State
    train: Ratings
    fallback: Array
    rules: ListRules


def save(
    folder: Location,
    about: dict[str, Any],
    state: State,
    train: Ratings,
    ids: Mapping[str, pa.Array],
    model: Model,
    rules: ListRules | None = None,
    fallback: Array | None = None,
    pairs: Mapping[str, Array | Streamed] | None = None,
) -> None:
    """`ids` has those of each `user` and `item`, and may have each item's `title`.

    If `train` is only a piece, `pairs` has the `pair_arrays` of the whole.
    `model.json` comes last, and a folder that has one is left as it is.
    """
    if (folder / "model.json").exists():
        return
    state, rules = model.arrays(state), rules or ListRules()
    arrays = {f"state_{n}": value for n, value in enumerate(state.values())}
    arrays["fallback"] = recent_popularity(train) if fallback is None else fallback
    arrays |= {f"rules_{name}": array for name, array in rules.arrays.items()}
    write_arrays(folder / "arrays.npz", {**arrays, **(pairs or pair_arrays(train, model))})
    items = {name: ids[name][: train.n_items] for name in ("item", "title") if ids.get(name) is not None}
    for name, columns in {"users": {"user": ids["user"]}, "items": items}.items():
        with (folder / f"{name}.parquet").writing() as stream:
            pq.write_table(pa.table(columns), stream)
    facts = {"state": list(state), "scale": train.scale, "items": train.n_items, "fills": rules.fills}
    (folder / "model.json").write(json.dumps({"format": FORMAT, **about, **facts}, indent=2))


def pair_arrays(train: Ratings, model: Model) -> dict[str, Array]:
    """What this model keeps of its training pairs."""
    if not model.keeps_times:
        train = replace(train, times=train.times[:0], log=None)
    log, arrays = train.log if isinstance(train.log, Log) else None, dict[str, Array]()
    further = {name: getattr(train, name) for name in _FURTHER} | {"events": log.rows if log else None}
    for prefix, rows in {"train": train, **further}.items():
        arrays |= {f"{prefix}_{name}": getattr(rows, name) for name in _ROWS if rows is not None}
    if log and log.types is not None:
        arrays["events_types"] = log.types
    return arrays


def is_whole(folder: Location) -> bool:
    return all((folder / name).info().size for name in FILES)


def read_about(folder: Location) -> dict[str, Any]:
    if not (folder / "model.json").exists():
        raise InputError(f"{folder} holds no saved model")
    with reading(folder, "model.json") as file:
        about = json.loads(file.read())
        if about["format"] > FORMAT:
            raise InputError(f"{folder} was saved in format {about['format']}, by a later recspark; upgrade to read it")
        check_about(about)
    return about


def read_ids(folder: Location, role: str) -> pa.Array:
    """Of the users or of the items."""
    with reading(folder, f"{role}s.parquet") as file:
        check_ids(ids := pq.read_table(file.open())[role].combine_chunks())
    return ids


def read_titles(folder: Location) -> pa.Array | None:
    with reading(folder, "items.parquet") as file:
        table = pq.read_table(file.open())
        return table["title"].combine_chunks().cast(pa.large_string()) if "title" in table.column_names else None


def read_state(folder: Location, read: ReadArrays = into_memory) -> State:
    """Unchecked, for a model that this very run has saved or restored."""
    return _state(read_arrays(folder / "arrays.npz", read), read_about(folder))


def read_contents(folder: Location, about: Mapping[str, Any], model: Model, read: ReadArrays) -> Contents:
    with reading(folder, "arrays.npz") as file:
        arrays = read_arrays(file, read)
        state, train = _state(arrays, about), _training_pairs(arrays, about)
        check_state(model, state, train)
        fallback = arrays["fallback"] if about["format"] > 1 else train.item_counts.astype(np.float32)
        check_fallback(fallback, train)
        rules = {name.removeprefix("rules_"): array for name, array in arrays.items() if name.startswith("rules_")}
        check_rules(rules, train)
    return Contents(state, train, fallback, ListRules(rules, about.get("fills", False)))


@contextmanager
def reading(folder: Location, name: str) -> Iterator[Location]:
    """Whatever goes wrong with the file or its content becomes one line that names it."""
    try:
        yield folder / name
    except InputError:
        raise
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{folder}: cannot use {name} of this saved model: {cause}") from error


def _state(arrays: Mapping[str, Array], about: Mapping[str, Any]) -> State:
    return {name: arrays[f"state_{n}"] for n, name in enumerate(about["state"])}


def _training_pairs(arrays: Mapping[str, Array], about: Mapping[str, Any]) -> Ratings:
    scale = about["scale"] and tuple(about["scale"])

    def rows(prefix: str, **further: Any) -> Ratings:
        starts, items, values, times = (arrays[f"{prefix}_{name}"] for name in _ROWS)
        pairs = Ratings(starts, items, values, times, about["items"], scale, **further)
        check_pairs(prefix, pairs)
        return pairs

    further, log = {name: rows(name) for name in _FURTHER if f"{name}_starts" in arrays}, None
    if "events_starts" in arrays:
        events, types = rows("events"), arrays.get("events_types")
        check_types(events, types, len(arrays["train_starts"]) - 1)
        log = Log(events, types)
    return rows("train", **further, log=log)
