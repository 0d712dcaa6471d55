"""Results as one flat table, for pandas and for spreadsheets."""

import json
import re
from typing import Any

import pandas as pd
import pyarrow as pa

from recspark.results.tables import Row
from recspark.storage import Location

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def flatten(rows: list[Row], schema: pa.Schema) -> pd.DataFrame:
    """`params` becomes a column for each parameter. One named like a result gets `param_` in front."""
    results = pa.Table.from_pylist(rows, schema).drop_columns("params").to_pandas()
    params = pd.DataFrame([{name: _typed(text) for name, text in row["params"].items()} for row in rows])
    params = params.convert_dtypes().rename(columns={name: f"param_{name}" for name in results})
    place = schema.get_field_index("params")
    return pd.concat([results.iloc[:, :place], params, results.iloc[:, place:]], axis=1)


def _typed(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return text if isinstance(value, list | dict) else value


def write_csv(results: pd.DataFrame, output: Location) -> Location:
    table = results.drop(columns=["loss_curve", "roc"])
    for name in table.select_dtypes(["object", "string"]):
        table[name] = table[name].map(_as_text)
    (output / "results.csv").write(table.to_csv(index=False).encode())
    return output / "results.csv"


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
