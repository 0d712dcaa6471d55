"""A finished run as the tables hold it. Everything that shows results starts from here."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from recspark.evaluation.metrics import Metric
from recspark.results.tables import Row, Tables
from recspark.settings import InputError, unknown


@dataclass(frozen=True)
class Board:
    """One dataset of a run: its row of `sweeps`, its rows of `leaderboard`, and its current rows of `results`."""

    sweep: Row
    places: list[Row]
    rows: list[Row]

    @classmethod
    def read(cls, tables: Tables, sweep: Row) -> Self:
        places = [
            row
            for row in tables.leaderboard.rows("sweep_id", [sweep["sweep_id"]])
            if row["dataset"] == sweep["dataset"]
        ]
        order, winners = {trial_id: n for n, trial_id in enumerate(sweep["trial_ids"])}, set(sweep["winners"].values())
        rows = [
            row
            for row in tables.results.standing(order).values()
            if row["split"] != "test" or row["trial_id"] in winners
        ]
        labels = list(dict.fromkeys(row["model"] for row in sorted(rows, key=lambda row: order[row["trial_id"]])))
        rows.sort(
            key=lambda row: (labels.index(row["model"]), row["split"] == "test", order[row["trial_id"]], row["fold"])
        )
        return cls(
            sweep, sorted(places, key=lambda row: (row["place"] or len(places), labels.index(row["model"]))), rows
        )

    @property
    def dataset(self) -> str:
        return self.sweep["dataset"]

    @cached_property
    def config(self) -> dict[str, Any]:
        return json.loads(self.sweep["config"])

    @property
    def metric(self) -> Metric:
        return Metric.named(self.sweep["select_by"])

    @property
    def metrics(self) -> list[Metric]:
        return list(map(Metric.named, self.sweep["metrics"]))

    @cached_property
    def tests(self) -> dict[str, Row]:
        """By label, in the leaderboard's order."""
        tests = {row["model"]: row for row in self.rows if row["split"] == "test"}
        return {place["model"]: tests[place["model"]] for place in self.places}

    def place_of(self, label: str | None) -> Row:
        """By default the leader's."""
        places = {place["model"]: place for place in self.places if place["saved_model"]}
        if (label := label or self.sweep["leader"]) not in places:
            raise InputError(f"{self.dataset}: {unknown('winner', label, places)}")
        return places[label]

    def counts(self) -> dict[str, int]:
        """A trial has failed, or is pruned, if any of its rows has."""
        worst = {row["trial_id"]: row for row in sorted(self.rows, key=lambda r: "opf".index(r["status"][0]))}
        statuses = Counter(row["status"] for row in worst.values())
        computed = {row["trial_id"] for row in self.rows if row["sweep_id"] == self.sweep["sweep_id"]}
        by_status = {status: statuses[status] for status in ("ok", "pruned", "failed")}
        return {"planned": len(self.sweep["trial_ids"]), **by_status, "reused": len(worst) - len(computed)}

    def summary(self) -> dict[str, Any]:
        leader = next((place for place in self.places if place["place"] == 1), {})
        values = ("validation", "test", "test_low", "test_high", "lift", "lift_low", "lift_high", "saved_model")
        return {
            **{
                key: self.sweep[key] for key in ("dataset", "as_of", "delta_version", "leader", "select_by", "baseline")
            },
            **{key: leader.get(key) for key in values},
            **({"lift": 0.0} if leader and leader["model"] == self.sweep["baseline"] else {}),
            "tied": [place["model"] for place in self.places if place["verdict"] == "tied"],
            "trials": self.counts(),
        }


def history(tables: Tables) -> list[Row]:
    """The rows of `sweeps`, oldest first."""
    return sorted(tables.sweeps.rows(), key=lambda row: row["finished_at"])


def read_run(tables: Tables, sweep_id: str) -> list[Board]:
    rows = sorted(tables.sweeps.rows("sweep_id", [sweep_id]), key=lambda row: row["finished_at"])
    return [Board.read(tables, row) for row in rows]


def latest_training(tables: Tables, name: str, dataset: str) -> Board:
    """The last run that trained on this dataset, by preference one of this name."""
    rows = [row for row in history(tables) if row["dataset"] == dataset and not row["eval_only"]]
    if not rows:
        raise InputError(f"{tables.output} holds no finished sweep of {dataset!r}; run the sweep first")
    return Board.read(tables, ([row for row in rows if row["name"] == name] or rows)[-1])
