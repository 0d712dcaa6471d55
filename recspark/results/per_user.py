"""Each test user's share in a winner's metrics, kept so that later runs can compare with it."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recspark.evaluation.metrics import Metric
from recspark.models.ratings import Array
from recspark.storage import Location


def write_shares(output: Location, trial_id: str, users: pa.Array, shares: Mapping[Metric, Array]) -> None:
    """`users` has the ids in order of index. Those with no share in any metric are left out."""
    columns = {"user": users[: next(iter(shares.values())).shape[1]]}
    for metric, (numerators, denominators) in shares.items():
        columns |= {f"{metric.column}_sum": numerators, f"{metric.column}_count": denominators}
    counted = np.any([denominators for _, denominators in shares.values()], axis=0)
    with _file(output, trial_id).writing() as stream:
        pq.write_table(pa.table(columns).filter(counted), stream)


def read_shares(output: Location, trial_ids: Mapping[str, str], metric: Metric) -> dict[str, Array]:
    """By label, with the same user in the same column of each."""
    names, frames = [f"{metric.column}_sum", f"{metric.column}_count"], {}
    for label, trial_id in trial_ids.items():
        if (file := _file(output, trial_id)).exists() and names[0] in pq.read_schema(file.open()).names:
            frames[label] = pq.read_table(file.open(), columns=["user", *names]).to_pandas().set_index("user")
    users = None
    for frame in frames.values():
        users = frame.index if users is None else users.union(frame.index, sort=False)
    return {label: frame.reindex(users, fill_value=0).to_numpy().T for label, frame in frames.items()}


def _file(output: Location, trial_id: str) -> Location:
    return output / "per_user" / f"{trial_id}.parquet"
