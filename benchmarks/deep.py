"""An epoch of a neural model, on one core."""

import cornac
import torch

from benchmarks.cornac_peer import cornac_split
from benchmarks.harness import Result, benchmark, timed, train
from recspark.models.deep.pair_models import NCF
from recspark.models.deep.row_models import VAE


def epoch(ours, theirs, epochs, repeats):
    torch.set_num_threads(1)
    data = cornac_split().train_set
    return (Result(timed(*run)[0] / epochs) for run in ([lambda: train(ours), 2], [lambda: theirs.fit(data), repeats]))


@benchmark
def ncf_epoch():
    """Cornac's first layer is the joined embeddings. In both, a batch is 1,024 pairs and their negatives."""
    sizes = {"batch_size": 1024, "layers": [64, 64, 32], "num_factors": 32, "num_neg": 4}
    theirs = cornac.models.NeuMF(**sizes, num_epochs=1, backend="pytorch", verbose=False, seed=0)
    return "Cornac NeuMF", *epoch(NCF(factors=32, layers=(64, 32), negatives=4, epochs=1), theirs, 1, 1)


@benchmark
def vae_epoch():
    theirs = cornac.models.VAECF(k=64, autoencoder_structure=[200], n_epochs=5, batch_size=128, seed=0)
    return "Cornac VAECF", *epoch(VAE(factors=64, layers=(200,), batch_size=128, epochs=5), theirs, 5, 2)
