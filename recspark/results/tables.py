"""The Delta tables under the output. delta-rs writes them, so neither writing nor reading needs a JVM."""

import platform
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import DeltaError

import recspark
from recspark.results.sql import query
from recspark.settings import InputError
from recspark.storage import Location, redact

Row = dict[str, Any]
Key = tuple[str, str]
"""A trial's id and a split."""

ATTEMPTS = 20
_TEXT, _REAL, _COUNT, _TIME = pa.string(), pa.float64(), pa.int64(), pa.timestamp("us", "UTC")

RESULT_KEYS = {
    **dict.fromkeys(["trial_id", "sweep_id"], _TEXT),
    "finished_at": _TIME,
    **dict.fromkeys(["dataset", "model"], _TEXT),
    "params": pa.map_(_TEXT, _TEXT),
    "split": _TEXT,
    "fold": pa.int32(),
    **dict.fromkeys(["status", "error"], _TEXT),
}
RESULT_DETAILS = {
    **dict.fromkeys(["train_loss", "eval_loss"], _REAL),
    "best_epoch": pa.int32(),
    **dict.fromkeys(["fallback_rate", "neighbour_recall", "fit_seconds", "eval_seconds"], _REAL),
    "device": _TEXT,
    "loss_curve": pa.list_(_REAL),
    "roc": pa.list_(pa.struct({"fpr": _REAL, "tpr": _REAL})),
}
SWEEPS = {
    **dict.fromkeys(["sweep_id", "name", "dataset"], _TEXT),
    **dict.fromkeys(["started_at", "finished_at"], _TIME),
    "config": _TEXT,
    "versions": pa.map_(_TEXT, _TEXT),
    "fingerprint": _TEXT,
    **dict.fromkeys(["users", "items", "train_rows", "validation_rows", "test_rows"], _COUNT),
    **dict.fromkeys(["merged_rows", "dropped_rows", "unrated_rows"], _COUNT),
    **dict.fromkeys(["rating_min", "rating_max", "first_timestamp", "last_timestamp"], _REAL),
    **dict.fromkeys(["cold_share", "relevance_threshold"], _REAL),
    "trial_ids": pa.list_(_TEXT),
    "winners": pa.map_(_TEXT, _TEXT),
    **dict.fromkeys(["select_by", "leader"], _TEXT),
}


class Table:
    """An append-only Delta table that has at least these columns."""

    def __init__(self, location: Location, columns: dict[str, pa.DataType]) -> None:
        self.location, self.schema = location, pa.schema(columns)
        self.delta = _retry(self._open)

    def _open(self) -> DeltaTable:
        # delta-rs would commit a schema again on top of a rival's, and so drop the rival's columns.
        once = CommitProperties(max_commit_retries=0)
        table = DeltaTable.create(self.location.for_delta, self.schema, mode="ignore", commit_properties=once)
        present = {field.name for field in table.schema().fields}
        if "sweep_id" not in present:
            raise InputError(f"output: {self.location} is a table that recspark did not make")
        if missing := [field for field in Schema.from_arrow(self.schema).fields if field.name not in present]:
            table.alter.add_columns(missing, commit_properties=once)
        return table

    def append(self, rows: list[Row]) -> None:
        def write() -> None:
            self.delta.update_incremental()
            # Columns that other sweeps added are left null.
            schema = pa.schema(self.delta.schema().to_arrow())
            write_deltalake(self.delta, pa.Table.from_pylist(rows, schema), mode="append")

        _retry(write)


@dataclass(frozen=True)
class Tables:
    output: Location
    results: Table
    sweeps: Table

    @classmethod
    def open(cls, output: Location, metric_columns: list[str]) -> Self:
        """Create the tables or add the columns that they lack, and make sure that they can be written."""
        if set(output.address) & set("[]|"):
            raise InputError(f"output: delta-rs cannot write under a path with [, ] or |, as {output} has")
        try:
            if output.is_local:
                output.for_arrow()[0].create_dir(output.address)
                tempfile.TemporaryFile(dir=output.address).close()
            columns = RESULT_KEYS | dict.fromkeys(metric_columns, _REAL) | RESULT_DETAILS
            return cls(output, Table(output / "results", columns), Table(output / "sweeps", SWEEPS))
        except (OSError, DeltaError) as error:
            raise InputError(redact(f"output: cannot write to {output}: {error}")) from None

    def finished(self, trial_ids: Collection[str]) -> dict[Key, Row]:
        """The rows of these trials that need not be computed again."""
        self.results.delta.update_incremental()
        if not self.results.delta.file_uris():
            return {}
        table = query({"results": self.results.delta}, "SELECT * FROM results WHERE status <> 'failed'")
        wanted = pa.array([trial_id in trial_ids for trial_id in table["trial_id"].to_pylist()], pa.bool_())
        rows = table.cast(pa.schema(self.results.delta.schema().to_arrow())).filter(wanted)
        return {(row["trial_id"], row["split"]): row for row in rows.to_pylist(maps_as_pydicts="strict")}


def _retry(action: Callable[[], Any]) -> Any:
    """Another sweep may commit first. Each attempt looks at the table afresh."""
    for _ in range(ATTEMPTS - 1):
        try:
            return action()
        except DeltaError:
            continue
    return action()


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("numpy", "numba", "deltalake")}
    return {"recspark": recspark.__version__, "python": platform.python_version(), **packages}
