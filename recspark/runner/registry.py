"""The models by name. A model's module is imported when it is first asked for."""

from pkgutil import resolve_name

from recspark.models.base import Model
from recspark.settings import unknown

MODELS = {
    "popularity": "recspark.models.baselines:Popularity",
    "bias": "recspark.models.baselines:Bias",
    "svd": "recspark.models.factor.svd:SVD",
    "als": "recspark.cluster.als:ALS",
    "ncf": "recspark.models.deep.ncf:NCF",
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise ValueError(unknown("model", name, MODELS))
    return resolve_name(MODELS[name])
