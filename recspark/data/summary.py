"""The counts of a prepared dataset."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recspark.data import mapped
from recspark.data.prepared import Prepared, Stage


@dataclass(frozen=True)
class StageSummary:
    """`users` and `items` are those in training."""

    users: int
    items: int
    training_rows: int
    held_out_rows: int
    relevant_rows: int
    cold_rows: int
    dropped_rows: int
    """Held-out pairs that are also in training, and the cold ones under `drop_cold`."""

    @classmethod
    def of(cls, prepared: Prepared, stage: Stage) -> Self:
        """Call it on an executor, which then has the stage loaded."""
        split = prepared.load(stage)
        train, held_out = split.train, split.held_out
        cold = (held_out.users >= train.n_users) | (held_out.items >= train.n_items)
        values = (batch[stage] for batch in mapped.batches(prepared.pairs_folder, [stage]))
        return cls(
            users=train.n_users,
            items=train.n_items,
            training_rows=len(train),
            held_out_rows=len(held_out),
            relevant_rows=int(split.is_relevant(held_out.values).sum()),
            cold_rows=int(cold.sum()),
            dropped_rows=sum(int(np.isfinite(batch).sum()) for batch in values) - len(held_out),
        )


@dataclass(frozen=True)
class Summary:
    data: Prepared
    stages: dict[Stage, StageSummary]

    def columns(self) -> dict[str, Any]:
        """As the `sweeps` table has them."""
        data, validation, test = self.data, self.stages["validation"], self.stages["test"]
        sides = validation.training_rows + sum(s.held_out_rows + s.dropped_rows for s in (validation, test))
        return {
            "dataset": data.name,
            "fingerprint": data.fingerprint,
            "users": test.users,
            "items": test.items,
            "train_rows": validation.training_rows,
            "validation_rows": validation.held_out_rows,
            "test_rows": test.held_out_rows,
            "merged_rows": data.rows - sides,
            "dropped_rows": validation.dropped_rows + test.dropped_rows,
            "unrated_rows": data.unrated,
            "cold_share": test.cold_rows / test.held_out_rows,
            "relevance_threshold": data.threshold,
            **dict(zip(("rating_min", "rating_max"), data.scale or (None, None), strict=True)),
            **dict(zip(("first_timestamp", "last_timestamp"), data.time_range or (None, None), strict=True)),
        }

    def __str__(self) -> str:
        columns = self.columns()
        text = (
            "{dataset}: {users:,} users, {items:,} items; "
            "{train_rows:,} train, {validation_rows:,} validation and {test_rows:,} test rows"
        )
        notes = {
            "merged_rows": "{merged_rows:,} repeats merged",
            "dropped_rows": "{dropped_rows:,} held-out rows dropped",
            "unrated_rows": "{unrated_rows:,} rows not rated",
            "cold_share": "{cold_share:.2%} of test is cold",
            "relevance_threshold": "relevant from {relevance_threshold:g}",
        }
        return "; ".join([text, *(note for name, note in notes.items() if columns[name])]).format(**columns)
