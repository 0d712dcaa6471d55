"""SQL over the tables of an output, without a JVM."""

from collections.abc import Mapping

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError

from recspark.settings import InputError
from recspark.storage import Location

TABLES = ("results", "sweeps", "leaderboard", "recommendations")


def query(tables: Mapping[str, DeltaTable], sql: str) -> pa.Table:
    engine = QueryBuilder()
    for name, table in tables.items():
        engine.register(name, table)
    return pa.table(engine.execute(sql).read_all())


def require_results(output: Location) -> None:
    if not (output / "results" / "_delta_log").exists():
        raise InputError(f"{output} holds no results; give the folder that the config calls output")


def query_output(output: Location, sql: str) -> pa.Table:
    require_results(output)
    present = (name for name in TABLES if (output / name / "_delta_log").exists())
    try:
        return query({name: DeltaTable((output / name).for_delta) for name in present}, sql)
    except DeltaError as error:
        raise InputError(str(error)) from None
