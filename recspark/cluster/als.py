"""Spark MLlib's alternating least squares."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import pyarrow as pa
from pydantic import Field, PositiveInt
from pyspark.sql import DataFrame

from recspark.cluster.base import ClusterModel, Training
from recspark.models.base import Epochs, Factors, Range, Scorer, Space, State
from recspark.models.biases import Biases
from recspark.models.factor.scoring import FactorScorer
from recspark.models.ratings import Ratings
from recspark.storage import Location

RATINGS_A_BLOCK = 1_000_000


class ALS(ClusterModel):
    """Spark's alternating least squares, on ratings or on implicit feedback."""

    space: ClassVar[Space] = {"factors": Range(8, 128), "reg": Range(0.01, 0.3)}

    factors: Factors = 32
    reg: float = Field(0.07, gt=0)
    """Strength of the L2 penalty. Spark multiplies it by each user's or item's number of ratings."""
    epochs: Epochs = 10
    biases: bool = True
    """Factorise what the mean and the damped biases leave over. Ignored when implicit."""
    implicit: bool = False
    """Learn which items a user has at all, and only rank."""
    alpha: float = Field(1.0, ge=0)
    """When implicit, a pair's confidence is 1 + alpha * its number of events. A rating is one event."""
    blocks: PositiveInt | None = None
    """Parts that users and items are cut into. By default one for each million ratings, and at least two."""

    @property
    def predicts_ratings(self) -> bool:
        return not self.implicit

    @property
    def cost(self) -> float:
        return 3000 + self.epochs * (200 + self.factors**2 / 2)

    def fit(self, training: Training) -> list[Location]:
        from pyspark.ml import recommendation

        # Spark seeds each block apart, so their number follows from the data and never from the cluster.
        blocks = self.blocks or max(2, training.size.training_rows // RATINGS_A_BLOCK)
        trained = recommendation.ALS(
            rank=self.factors,
            regParam=self.reg,
            maxIter=self.epochs,
            implicitPrefs=self.implicit,
            alpha=self.alpha,
            numUserBlocks=blocks,
            numItemBlocks=blocks,
            seed=training.seed,
            ratingCol="value",
            finalStorageLevel="NONE",
        ).fit(self._targets(training))
        factors = {"users": trained.userFactors, "items": trained.itemFactors}
        return [training.save(frame.toDF("id", name)) for name, frame in factors.items()]

    def _targets(self, training: Training) -> DataFrame:
        rows, prepared, stage = training.rows, training.prepared, training.stage
        if self.implicit:
            return rows.selectExpr("user", "item", "1.0F as value") if prepared.scale else rows

        def in_stars(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            train = prepared.load(stage).train
            biases = self._biases(train)
            for batch in batches:
                users, items, values = (column.to_numpy() for column in batch.columns)
                left = values - biases.predict(users, items) if biases else values
                yield pa.record_batch([users, items, left / train.star], schema=batch.schema)

        return training.read(training.save(rows.mapInArrow(in_stars, rows.schema)), rows.schema)

    def scorer(self, state: State, train: Ratings) -> Scorer:
        if self.implicit:
            return FactorScorer(state["users"], state["items"])
        return FactorScorer(state["users"], state["items"], self._biases(train), train.star)

    def _biases(self, train: Ratings) -> Biases | None:
        """A star is left in the targets. One factor then settles near a constant, and refines the biases."""
        return train.baseline._replace(mean=train.baseline.mean - train.star) if self.biases else None
