"""What all the ways of running a fit have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from pyspark.sql import SparkSession

from recspark.data.prepared import StageSummary
from recspark.fitting import winners
from recspark.models.base import Model
from recspark.results.outcome import Outcomes, Row
from recspark.storage import Location
from recspark.tuning.trials import Fit, Trial


@dataclass
class Backend(ABC):
    """Winners are saved under `output`."""

    spark: SparkSession
    output: Location
    scratch: Location
    timeout: float | None

    in_one_task: ClassVar[bool]
    """Whether a fit is a single task, so that fits can share a job, and a job can wait behind it."""

    @abstractmethod
    def run(self, fits: list[Fit], group: str) -> Outcomes:
        """`group` is that of the Spark jobs that this thread starts."""

    def smaller_jobs(self, fits: list[Fit]) -> list[list[Fit]]:
        """After a fault that ended a whole job: the parts to run apart, so that it is traced to its trial."""
        return []

    def waits_for_gpu(self, model: Model) -> bool:
        return False

    def task_memory(self, model: Model, size: StageSummary) -> float:
        """The bytes that a single task needs, where a task holds the whole model."""
        return 0

    def input_version(self, model: Model) -> str:
        """A digest of what the model reads besides the ratings."""
        return ""

    def export_location(self, winner: Trial) -> Location | None:
        """Of a table that a winner writes besides its saved model."""
        return None

    def has_files(self, winner: Trial, tested: Row) -> bool:
        """Whether all that its test fit wrote is still there."""
        export = self.export_location(winner)
        return winners.has_files(self.output, winner, tested) and (export is None or export.exists())
