"""Task models that report what their task was given, through the `device` of their rows."""

from recspark.models.baselines import Bias
from recspark.models.deep.pair_models import Embedding


class Reporting:
    def fit(self, train, resources):
        return (point._replace(device=f"gpus {resources.gpus}") for point in super().fit(train, resources))


class Deep(Reporting, Embedding):
    pass


class Plain(Reporting, Bias):
    pass


class OutOfMemory(Embedding):
    def fit(self, train, resources):
        import torch

        raise torch.OutOfMemoryError("CUDA out of memory")
