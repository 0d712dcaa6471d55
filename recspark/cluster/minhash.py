"""Nearest users by MinHash on range-expanded ratings (Rudenskyi and Rudenska, 2017), across the cluster."""

import math
from typing import ClassVar, Literal

from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.cluster import signatures
from recspark.cluster.base import ClusterModel, Training
from recspark.cluster.search import GRAPH, Search, recall
from recspark.cluster.tasks import run_tasks
from recspark.models.base import Space, State
from recspark.models.neighbours.ranges import RangeWidth, Steps
from recspark.models.neighbours.voting import NeighbourModel
from recspark.storage import Location


class MinHashKNN(NeighbourModel, ClusterModel):
    """`user_knn` by range-expanded Jaccard, with a search whose cost grows in line with the users."""

    space: ClassVar[Space] = {**NeighbourModel.space, "range_width": [1, 3, 5]}

    range_width: RangeWidth = 3
    similarity: Literal["exact", "estimate"] = "exact"
    """Compare candidates by their ratings, or by their signatures alone."""
    error: float = Field(0.05, ge=0.01, le=1)
    """A bound on the standard error of the estimate. It takes 1 / error^2 hashes."""
    candidates: int = Field(1600, ge=10, le=100_000)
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
        by_user = training.rows.repartition(training.parts, "user").sortWithinPartitions("user")
        signed = training.save(signatures.signatures(signatures.tokens(by_user, steps, self.range_width), a, b))

        search = Search(
            prepared, stage, steps, signed, self.range_width, self.candidates, self.similarity == "estimate"
        )
        graph = None
        for _ in range(self.rounds):
            graph = training.save(search.round(training, graph, search.width).drop("similarities"))
        graph = training.save(search.round(training, graph, self.neighbours))
        return [graph, training.save(recall(training, search, graph, self.neighbours))]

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
