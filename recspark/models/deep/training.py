"""The one training loop."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from recspark.models.base import Checkpoint, Resources, State
from recspark.models.deep.network import Network
from recspark.models.deep.optimizer import optimizer_for


def train_network(
    build: Callable[[], Network],
    fixed: State,
    update_rule: str,
    rates: Iterable[float],
    batch_size: int,
    resources: Resources,
) -> Iterator[Checkpoint]:
    """An epoch for each of `rates`, on the device that `resources` has claimed. Each state also gets `fixed`."""
    assert resources.device
    torch.set_num_threads(resources.threads)
    torch.manual_seed(resources.seed)
    random = np.random.default_rng(resources.seed)
    network = build().to(resources.device.partition(" ")[0])
    optimizer = optimizer_for(network, update_rule, batch_size)
    for rate in rates:
        total = torch.zeros((), device=network.device)  # read once an epoch, so that a GPU is never waited for
        for batch in network.batches(batch_size, random):
            objective, loss = network.loss(batch)
            objective.backward()
            optimizer.step(rate)
            total += loss.detach()
        yield Checkpoint({**network.state_dict(), **fixed}, total.item() / network.n_ratings, resources.device)
