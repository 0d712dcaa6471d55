import copy
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter

import grimp
import numpy as np
import pytest
import torch

from recspark.models.base import Resources
from recspark.models.deep.adam import Adam
from recspark.models.deep.network import Network
from recspark.models.deep.optimizer import OPTIMIZERS, TorchOptimizer
from recspark.models.deep.pair_models import MLP, NCF, Embedding
from recspark.models.deep.row_models import RBM, VAE, Autoencoder
from tests.samples import fitted, ratings_of, scores, taste_frame, taste_split

SMALL = ratings_of(taste_frame(40, 24))
KINDS = [Embedding, MLP, NCF, Autoencoder, VAE, RBM]
CHANGES = {
    "layers": [(8, 4)],
    "activation": ["selu"],
    "dropout": [0.3],
    "noise": [0.3],
    "negatives": [2],
    "reg": [0.5],
    "batch_size": [16],
    "epochs": [3],
    "learning_rate": [0.03],
    "optimizer": ["adamw", "sgd", "rmsprop", "adagrad"],
    "schedule": ["step", "exponential", "linear", "cosine"],
}


@cache
def last_loss(kind, **changes):
    layers = {"layers": (8,)} if "layers" in kind.model_fields else {}
    model = kind(**{"epochs": 12, "schedule": "constant", "device": "cpu"} | layers | changes)
    return list(model.fit(SMALL, Resources()))[-1].loss


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in KINDS for name in CHANGES if name in kind.model_fields]
)
def test_each_setting_changes_the_training(kind, name):
    losses = [last_loss(kind), *(last_loss(kind, **{name: value}) for value in CHANGES[name])]
    assert np.isfinite(losses).all()
    assert len(set(losses)) == len(losses)


@pytest.mark.parametrize("model", [NCF(negatives=2, epochs=3), VAE(factors=8, epochs=3), Embedding(epochs=1)], ids=str)
def test_the_two_losses_are_alike_before_a_model_can_overfit(model):
    split = taste_split()
    last = list(model.fit(split.train, Resources()))[-1]
    assert scores(model, last.state, split, "ndcg@5")["eval_loss"] == pytest.approx(last.loss, rel=0.15)


@pytest.mark.parametrize(
    "model", [Embedding(biases=True), MLP(), NCF(), Autoencoder(layers=(8,)), RBM(factors=8)], ids=str
)
def test_ranking_every_item_agrees_with_predicting_each(model, monkeypatch):
    monkeypatch.setattr("recspark.models.deep.pair_modules.ITEMS_AT_ONCE", SMALL.n_items // 2 - 1)
    scorer = model.scorer(fitted(model, SMALL), SMALL)
    every = scorer.score(np.arange(SMALL.n_users, dtype=np.int32))
    each = scorer.predict(SMALL.users, SMALL.items, SMALL.times)
    np.testing.assert_allclose(every[SMALL.users, SMALL.items], each, atol=1e-4)


@pytest.mark.parametrize("model", [Embedding(biases=True, negatives=3, reg=0.3), NCF(negatives=3, reg=0.3)], ids=str)
def test_a_step_follows_the_gradient_of_the_log_loss_and_the_penalty(model):
    network = model.network(SMALL)
    plain, looked_up = copy.deepcopy(network.module), []
    for table in plain.modules():
        if isinstance(table, torch.nn.Embedding):
            table.register_forward_hook(lambda _, __, rows: looked_up.append(rows))
    users, items, others = batch = next(iter(network.batches(50, np.random.default_rng(0))))
    network.loss(batch)[0].backward()

    logits = plain(users.repeat(4), torch.cat([items, others.T.ravel()]))
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, (torch.arange(200) < 50).float())
    (loss + model.reg * sum(rows.square().sum() for rows in looked_up) / 200).backward()
    found, expected = ([weight.grad for weight in module.parameters()] for module in (network.module, plain))
    torch.testing.assert_close(found, expected, atol=1e-7, rtol=1e-3)


def make_tables_large(monkeypatch, are_large):
    share = property(lambda _: 0 if are_large else 1000, lambda *_: None)
    monkeypatch.setattr(Network, "large_table", share)


@pytest.mark.parametrize(
    "model",
    [NCF(), Autoencoder(reg=0), VAE(), VAE(negatives=8), RBM(reg=0)],
    ids=["ncf", "autoencoder", "vae", "sampled", "rbm"],
)
def test_updating_only_the_rows_in_use_is_the_same_step(monkeypatch, model):
    """Adagrad leaves a row without a gradient alone, so for it the two ways must agree."""
    model, states = model.model_copy(update={"optimizer": "adagrad", "batch_size": 8, "epochs": 1, "device": "cpu"}), []
    for are_large in (True, False):
        make_tables_large(monkeypatch, are_large)
        states.append(fitted(model, SMALL))
    torch.testing.assert_close(*states, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_trains_a_large_table(monkeypatch, optimizer):
    make_tables_large(monkeypatch, True)
    model = Embedding(biases=True, optimizer=optimizer, batch_size=32, epochs=5, learning_rate=0.02)
    first, *_, last = (checkpoint.loss for checkpoint in model.fit(SMALL, Resources()))
    assert last < 0.95 * first


@pytest.mark.parametrize("is_sparse", [False, True])
def test_our_adam_is_torchs(is_sparse):
    """Where every row is in use, some of them twice."""
    found = []
    for is_ours in (True, False):
        torch.manual_seed(0)
        table, layer = torch.nn.Embedding(40, 19, sparse=is_sparse and is_ours), torch.nn.Linear(19, 3)
        weights = [table.weight, *layer.parameters()]
        optimizer = Adam(weights, 0.1) if is_ours else TorchOptimizer(weights, [], "adam", 0.1)
        for rate in (0.1, 0.1, 0.03):
            layer(table(torch.cat([torch.randperm(40), torch.tensor([3, 3, 7])]))).square().sum().backward()
            optimizer.step(rate)
        found.append(weights)
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_products_of_entries_have_the_gradients_of_dense_ones(is_sparse):
    torch.manual_seed(0)
    batch = RBM().network(SMALL).rows_of(torch.tensor([5, 2, 30]))
    table = torch.nn.Embedding(SMALL.n_items + 2, 7, sparse=is_sparse)
    found = batch.dots(table, batch.sums(table, batch.values).tanh())
    found.square().sum().backward()

    weights, matrix = table.weight.detach().requires_grad_(), torch.zeros(3, SMALL.n_items + 2)
    matrix[batch.owners, batch.columns] = batch.values
    expected = ((matrix @ weights).tanh() @ weights.T)[batch.owners, batch.columns]
    expected.square().sum().backward()
    torch.testing.assert_close([found, table.weight.grad.to_dense()], [expected, weights.grad], atol=1e-3, rtol=1e-4)


def test_the_sampled_softmax_estimates_the_whole_one_without_bias():
    """The sum under the softmax is the inverse of a chance, times a number that no sample changes."""
    torch.manual_seed(0)
    whole, sampled = (VAE(factors=4, negatives=count).network(SMALL) for count in (0, 8))
    sampled.load_state_dict(whole.state_dict())
    rows, code = whole.rows_of(torch.arange(6)), 2 * torch.randn(6, 4)
    with torch.no_grad():
        ratios = torch.stack(
            [whole._log_chances(code, rows) - sampled._log_chances(code, rows) for _ in range(800)]
        ).exp()
    assert ratios.std(0).min() > 0.05
    np.testing.assert_allclose(ratios.mean(0), 1, atol=0.05)


def test_the_models_import_in_no_circle():
    graph = grimp.build_graph("recspark", cache_dir=None)
    assert graph.direct_import_exists(importer="recspark.models.deep.base", imported="recspark.models.deep.training")
    TopologicalSorter(
        {m: graph.find_modules_directly_imported_by(m) for m in graph.find_descendants("recspark.models")}
    ).prepare()


def test_the_driver_plans_with_neural_models_and_never_imports_torch():
    code = (
        "import sys; from recspark.models.registry import MODELS, scoring_class;"
        "[scoring_class(name)().memory(9, 9, 9) for name in MODELS if '.deep.' in MODELS[name]];"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
