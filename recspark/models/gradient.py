"""What the models that train by gradient steps share: the learning rate and its schedule."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from recspark.models.base import IterativeModel

LearningRate = Annotated[float, Field(gt=0, description="Size of a gradient step in the first epoch.")]
Schedule = Annotated[
    Literal["constant", "step", "exponential", "linear", "cosine"],
    Field(description="How the rate falls: never, by half every 10 epochs, by 5% an epoch, or to zero at the end."),
]


class GradientModel(IterativeModel):
    learning_rate: LearningRate = 0.01
    schedule: Schedule = "constant"

    @property
    def shared(self) -> tuple[str, ...]:
        """A rate that reaches zero at the last epoch makes every epoch depend on how many there are."""
        return () if self.schedule in ("linear", "cosine") else ("epochs",)

    def rates(self) -> Iterator[float]:
        """The learning rate of each epoch."""
        for epoch in range(self.epochs):
            factors = {
                "constant": 1.0,
                "step": 0.5 ** (epoch // 10),
                "exponential": 0.95**epoch,
                "linear": 1 - epoch / self.epochs,
                "cosine": (1 + math.cos(math.pi * epoch / self.epochs)) / 2,
            }
            yield self.learning_rate * factors[self.schedule]
