import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch

from recspark.evaluation.topk import top_k
from recspark.models.base import NO_ANSWER, Resources
from recspark.models.deep import training
from recspark.models.deep.devices import first_free, gpu_number
from recspark.models.deep.network import Network
from recspark.models.deep.pair_models import MLP, NCF, Embedding
from recspark.models.deep.row_models import RBM, VAE, Autoencoder
from recspark.models.deep.scoring import top_on_device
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
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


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


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimate_of_memory_follows_the_weights(kind):
    train = ratings_of(taste_frame(400, 300))
    weights = sum(weight.numel() for weight in kind().network(train).parameters())
    assert kind().memory(train.n_users, train.n_items, 0) == pytest.approx(16 * weights, rel=0.25)


def make_tables_large(monkeypatch, are_large):
    share = property(lambda _: 0 if are_large else 1000, lambda *_: None)
    monkeypatch.setattr(Network, "large_table", share)


@pytest.mark.parametrize("kind", [NCF, Autoencoder, VAE, RBM])
def test_updating_only_the_rows_in_use_is_the_same_step(monkeypatch, kind):
    """Adagrad leaves a row without a gradient alone, so for it the two ways must agree."""
    model, states = (
        kind(optimizer="adagrad", batch_size=8, epochs=1, device="cpu", **{} if kind is NCF else {"reg": 0}),
        [],
    )
    for are_large in (True, False):
        make_tables_large(monkeypatch, are_large)
        states.append(fitted(model, SMALL))
    torch.testing.assert_close(*states, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("optimizer", training.OPTIMIZERS)
def test_every_optimizer_trains_a_large_table(monkeypatch, optimizer):
    make_tables_large(monkeypatch, True)
    model = Embedding(biases=True, optimizer=optimizer, batch_size=32, epochs=5, learning_rate=0.02)
    first, *_, last = (checkpoint.loss for checkpoint in model.fit(SMALL, Resources()))
    assert last < 0.95 * first


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])])
def test_top_k_on_a_device_is_the_common_top_k(device):
    users = np.int32([1, 5, 30])
    table = np.random.default_rng(0).choice(np.float32([-2, -1, -0.0, 0, 0.5, NO_ANSWER]), (3, SMALL.n_items))
    found = top_on_device(torch.tensor(table, device=device), users, SMALL, 20)
    np.testing.assert_array_equal(found, top_k(table, users, SMALL.starts, SMALL.items, 20))


def test_an_address_is_found_among_the_visible_devices():
    assert [gpu_number("3", visible) for visible in (None, "3", "2,3", "GPU-a1")] == [3, 0, 1, 0]


def test_fits_take_turns_on_a_gpu(tmp_path):
    def take():
        with first_free([0, 1], str(tmp_path)) as gpu:
            return gpu

    with ThreadPoolExecutor(1) as pool, first_free([0], str(tmp_path)):
        with first_free([0, 1], str(tmp_path)) as second:
            third = pool.submit(take)
            with pytest.raises(TimeoutError):
                third.result(timeout=0.4)
        assert second == third.result(timeout=10) == 1


def test_a_task_that_was_given_no_gpu_trains_on_the_cpu_or_refuses():
    assert next(Embedding().fit(SMALL, Resources(gpus=()))).device == "cpu"
    with pytest.raises(RuntimeError, match="no GPU"):
        next(Embedding(device="cuda").fit(SMALL, Resources(gpus=())))


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_learns_what_a_cpu_does(kind):
    split, values = taste_split(), []
    for device in ("cpu", "cuda"):
        model = kind(device=device, epochs=20, learning_rate=0.01)
        last = list(model.fit(split.train, Resources()))[-1]
        assert last.device.startswith(device)
        values.append(scores(model, last.state, split, "ndcg@5"))
    assert values[1]["eval_loss"] == pytest.approx(values[0]["eval_loss"], rel=0.15)
    assert values[1]["ndcg_at_5"] == pytest.approx(values[0]["ndcg_at_5"], abs=0.08)
