"""The models by name. A model's module is imported when it is first asked for."""

from pkgutil import resolve_name

from recspark.models.base import Model
from recspark.runner.custom import import_model, source_version
from recspark.settings import unknown

MODELS = {
    "popularity": "recspark.models.baselines:Popularity",
    "bias": "recspark.models.baselines:Bias",
    "svd": "recspark.models.factor.svd:SVD",
    "pmf": "recspark.models.factor.svd:PMF",
    "nmf": "recspark.models.factor.svd:NMF",
    "svdpp": "recspark.models.factor.svdpp:SVDpp",
    "timesvdpp": "recspark.models.factor.svdpp:TimeSVDpp",
    "asvd": "recspark.models.factor.asvd:AsymmetricSVD",
    "bpr": "recspark.models.factor.bpr:BPR",
    "ials": "recspark.models.factor.ials:ImplicitALS",
    "bayes_mf": "recspark.models.factor.bayes:BayesMF",
    "als": "recspark.cluster.als:ALS",
    "user_knn": "recspark.models.neighbours.knn:UserKNN",
    "item_knn": "recspark.models.neighbours.knn:ItemKNN",
    "minhash_knn": "recspark.cluster.minhash:MinHashKNN",
    "kmeans": "recspark.models.neighbours.kmeans:KMeans",
    "ease": "recspark.models.neighbours.ease:EASE",
    "embedding": "recspark.models.deep.pair_models:Embedding",
    "mlp": "recspark.models.deep.pair_models:MLP",
    "ncf": "recspark.models.deep.pair_models:NCF",
    "autoencoder": "recspark.models.deep.row_models:Autoencoder",
    "vae": "recspark.models.deep.row_models:VAE",
    "rbm": "recspark.models.deep.row_models:RBM",
}


def model_class(name: str) -> type[Model]:
    if ":" in name:
        return import_model(name)
    if name not in MODELS:
        raise ValueError(unknown("model", name, MODELS))
    return resolve_name(MODELS[name])


def model_version(name: str) -> str:
    return source_version(name) if ":" in name else str(model_class(name).version)
