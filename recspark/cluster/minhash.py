"""Nearest users by MinHash on range-expanded ratings (Rudenskyi and Rudenska, 2017), across the cluster."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.cluster import signatures
from recspark.cluster.base import ClusterModel, Training, load_state, record_batch
from recspark.cluster.tasks import run_tasks, slots
from recspark.data import mapped
from recspark.data.prepared import Prepared, Stage
from recspark.models.base import Space, State
from recspark.models.neighbours import minhash
from recspark.models.neighbours.best import NO_NEIGHBOUR
from recspark.models.neighbours.ranges import RangeWidth, Steps
from recspark.models.neighbours.voting import NeighbourModel
from recspark.models.ratings import Array
from recspark.storage import Location

MAX_ORDERS = 400
CANDIDATES_AT_ONCE = 2**18
RECALL_SAMPLE = 200


class MinHashKNN(NeighbourModel, ClusterModel):
    """`user_knn` by range-expanded Jaccard, with a search whose cost grows in line with the users."""

    space: ClassVar[Space] = {**NeighbourModel.space, "range_width": [1, 3, 5]}

    range_width: RangeWidth = 3
    similarity: Literal["exact", "estimate"] = "exact"
    """Compare candidates by their ratings, or by their signatures alone."""
    error: float = Field(0.05, ge=0.01, le=1)
    """A bound on the standard error of the estimate. It takes 1 / error^2 hashes."""
    candidates: int = Field(1000, ge=10, le=100_000)
    """The search's effort: how many users each is compared with in a round. No more neighbours are found."""
    rounds: int = Field(2, ge=0, le=20)
    """Rounds among neighbours' neighbours, after the first among those with like signatures."""
    save_graph: bool = False
    """Keep the winner's neighbours as a Delta table, under `neighbours/` in the output."""

    @property
    def hashes(self) -> int:
        return math.ceil(round(self.error**-2, 6))

    @property
    def cost(self) -> float:
        return 6000 + self.candidates * (self.rounds + 1)

    def fit(self, training: Training) -> list[Location]:
        spark, prepared, stage = training.spark, training.prepared, training.stage
        (steps,) = run_tasks(spark, lambda _: Steps.of(prepared.load(stage).train))
        a, b = signatures.fit_hashes(spark, self.hashes, training.seed, training.scratch / "hashes")
        by_user = training.rows.repartition(_parts(training), "user").sortWithinPartitions("user")
        signed = training.save(signatures.signatures(signatures.tokens(by_user, steps, self.range_width), a, b))

        search, graph = Search(self, prepared, stage, steps, signed), None
        for round_ in range(self.rounds + 1):
            graph = training.save(self._each_user(training, search.round(graph, round_ == self.rounds)))
        assert graph
        return [graph, training.save(_recall(training, search, graph))]

    def _each_user(self, training: Training, work: Callable[[Array], dict[str, Array]]) -> DataFrame:
        """Indices are in order of hash, so equal ranges of users are equal work."""
        n_users, size = training.size.users, max(1, CANDIDATES_AT_ONCE // self.candidates)

        def blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for first in batch["id"].to_pylist():
                    users = np.arange(first, min(first + size, n_users), dtype=np.int32)
                    yield record_batch(id=users, **work(users))

        return training.spark.range(0, n_users, size, _parts(training)).mapInArrow(blocks, GRAPH)

    def diagnostics(self, state: State) -> dict[str, float]:
        return {"neighbour_recall": float(state["recall"][self.neighbours - 1])}

    @property
    def export_name(self) -> str | None:
        return "neighbours" if self.save_graph else None

    def export(self, training: Training, state: list[Location]) -> DataFrame:
        ids = training.prepared.ids(training.spark, "user")
        edges = training.read(state[0], GRAPH).select(
            F.col("id").alias("user"), "similarities", F.posexplode("neighbours").alias("place", "neighbour")
        )
        for end in ("user", "neighbour"):
            edges = edges.join(ids.toDF("name", end), end).drop(end).withColumnRenamed("name", end)
        similarity = F.col("similarities")[F.col("place")].alias("similarity")
        return edges.select("user", "neighbour", (F.col("place") + 1).alias("rank"), similarity)


GRAPH = "id int, neighbours array<int>, similarities array<float>"


def _parts(training: Training) -> int:
    return slots(training.spark) * (1 + training.size.training_rows // 5_000_000 // slots(training.spark))


@dataclass(frozen=True)
class Search:
    """The executors' side of the search."""

    model: MinHashKNN
    prepared: Prepared
    stage: Stage
    steps: Steps
    signatures: Location

    def round(self, previous: Location | None, is_last: bool) -> Callable[[Array], dict[str, Array]]:
        """Only the last round's output depends on `neighbours`, so a shared search finds what a lone one does."""
        limit = self.model.candidates
        width = round(WIDTH * limit**0.5)
        keep = self.model.neighbours if is_last else width
        loaded: dict[str, Array] = {}
        compared: list[minhash.Users] = []

        def work(users: Array) -> dict[str, Array]:
            if not loaded:
                loaded.update(self._both_ways(previous) if previous else self._orders())
                compared.append(self.users(estimated=self.model.similarity == "estimate"))
            if previous:
                known, named = loaded["graph"][users], minhash.two_steps_away(users, loaded["graph"])
            else:
                window = math.ceil(NAMED * limit / 2 / len(loaded["orders"]))
                known, named = np.empty((len(users), 0), np.int32), minhash.nearby(users, **loaded, window=window)
            candidates = minhash.most_named(users, known, named, limit, len(compared[0].starts) - 1)
            return minhash.best_of(compared[0], users, candidates, keep)

        return work

    def users(self, estimated: bool) -> minhash.Users:
        train = self.prepared.load(self.stage).train

        def build(allocate: mapped.Allocate) -> None:
            levels = allocate("levels", train.values.shape, np.int8)
            for first in range(0, len(levels), mapped.ROWS_AT_ONCE):
                part = slice(first, first + mapped.ROWS_AT_ONCE)
                levels[part] = self.steps.levels(train.values[part])

        levels = mapped.build_once(self.signatures, "levels", build)["levels"]
        signed = load_state([self.signatures])["signatures"][: None if estimated else 0]
        return minhash.Users(train.starts, train.items, levels, train.n_items, self.model.range_width, signed)

    def _orders(self) -> dict[str, Array]:
        def build(allocate: mapped.Allocate) -> None:
            signed = load_state([self.signatures])["signatures"]
            shape = (min(self.model.hashes, MAX_ORDERS), len(signed))
            minhash.sort_users(signed, allocate("orders", shape, np.int32), allocate("places", shape, np.int32))

        return mapped.build_once(self.signatures, "orders", build)

    def _both_ways(self, table: Location) -> dict[str, Array]:
        def build(allocate: mapped.Allocate) -> None:
            graph = load_state([table])["neighbours"]
            minhash.add_followers(graph, allocate("graph", (len(graph), graph.shape[1] * 3 // 2), np.int32))

        return mapped.build_once(table, "both ways", build)


WIDTH = 2
NAMED = 8


def _recall(training: Training, search: Search, graph: Location) -> DataFrame:
    """For each k, the share of a sample of users' exact k nearest that are among the k found."""
    n_users, most, parts = training.size.users, search.model.neighbours, slots(training.spark)
    sample = np.random.default_rng(training.seed).choice(n_users, min(RECALL_SAMPLE, n_users), replace=False)

    def count(part: int) -> Array:
        users, counts = sample[part::parts].astype(np.int32), np.zeros((2, most))
        everyone, data = np.arange(n_users, dtype=np.int32)[None], search.users(estimated=False)
        for user, found in zip(users, load_state([graph])["neighbours"][users], strict=True):
            exact = minhash.best_of(data, user[None], everyone, most)["neighbours"][0]
            common, *ranks = np.intersect1d(exact, found, return_indices=True)
            counts[0] += np.bincount(np.maximum(*ranks)[common != NO_NEIGHBOUR], minlength=most)
            counts[1] += exact != NO_NEIGHBOUR
        return counts.cumsum(axis=1)

    found, wanted = np.sum(run_tasks(training.spark, count, parts), axis=0)
    recall = np.where(wanted > 0, found / wanted.clip(min=1), 1)
    return training.spark.createDataFrame(pa.table({"id": np.arange(most), "recall": recall}))
