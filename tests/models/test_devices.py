"""The neural models on a device that is not the CPU: a stand-in, and with `-m gpu` a real one."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import numpy as np
import pytest
import torch
from filelock import FileLock

import recspark
from recspark.models.base import NO_ANSWER, Resources
from recspark.models.deep.devices import first_free, gpu_number
from recspark.models.deep.network import Network
from recspark.models.deep.pair_models import MLP, NCF, Embedding
from recspark.models.deep.row_models import RBM, VAE, Autoencoder
from recspark.models.deep.scoring import top_on_device
from recspark.models.deep.sequence.models import Caser, GRU4Rec, SASRec
from recspark.models.topk import top_k
from tests.models.saving import saved_in
from tests.models.stand_in_gpu import StandInGPU
from tests.samples import ratings_of, scores, taste_frame, taste_split

SMALL = ratings_of(taste_frame(40, 24))
MODELS = {
    "embedding": Embedding(biases=True),
    "mlp": MLP(dropout=0.1),
    "ncf": NCF(negatives=2),
    "autoencoder": Autoencoder(layers=(8,)),
    "vae": VAE(factors=8),
    "vae-sampled": VAE(factors=8, negatives=10),
    "rbm": RBM(factors=8),
    "sasrec": SASRec(factors=8, length=8, negatives=20),
    "gru4rec": GRU4Rec(factors=8, hidden=8, length=8, negatives=0),
    "caser": Caser(factors=8, negatives=20, history_half_life="30d"),
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture
def stand_in(monkeypatch):
    """Has fits claim `cuda:0`, and gives the mode under which that device exists."""
    monkeypatch.setattr("recspark.models.deep.devices.usable_gpus", lambda _: [0])
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # it is slow beside so many modules
    return StandInGPU()


def test_the_stand_in_refuses_what_a_gpu_does():
    with StandInGPU():
        tensor = torch.ones(3, device="cuda:0") * 2
        with pytest.raises(TypeError, match="numpy"):
            np.asarray(tensor)
        with pytest.raises(RuntimeError, match="two devices"):
            tensor + torch.ones(3)
        assert tensor.cpu().numpy().tolist() == [2, 2, 2]


@pytest.mark.parametrize("device", ["stand-in", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])])
@pytest.mark.parametrize("large_table", [0, 1000], ids=["sparse steps", "dense steps"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_trained_scored_saved_and_served(request, monkeypatch, tmp_path, name, large_table, device):
    monkeypatch.setattr(Network, "large_table", property(lambda _: large_table, lambda *_: None))
    model, split = MODELS[name].model_copy(update={"epochs": 1, "device": "cuda"}), taste_split()
    mode = request.getfixturevalue("stand_in") if device == "stand-in" else nullcontext()
    with mode, model.claim(Resources(locks=str(tmp_path))) as resources:
        (last,) = model.fit(split.train, resources)
        assert last.device == str(next(iter(last.state.values())).device) == "cuda:0"
        there = scores(model, last.state, split, "rmse", "ndcg@5")
        folder = saved_in(tmp_path / "model", name.partition("-")[0], model, last.state, split.train)
    loaded = recspark.load_model(folder)
    here = scores(loaded.model, loaded.state, split, "rmse", "ndcg@5")
    assert here == pytest.approx(there, abs=0.005)
    assert list(loaded.recommend([3, "stranger"], 2)["is_fallback"]) == [False, False, True, True]


def test_the_wait_for_a_gpu_is_in_the_claim_and_not_in_the_fit(stand_in, tmp_path):
    model, lock = Embedding(epochs=1), FileLock(tmp_path / "recspark-gpu-0.lock")
    with stand_in, model.claim(Resources(locks=str(tmp_path))) as resources:
        assert [checkpoint.device for checkpoint in model.fit(SMALL, resources)] == ["cuda:0"]
        with pytest.raises(TimeoutError):
            lock.acquire(timeout=0)
    with lock.acquire(timeout=0):
        assert lock.is_locked


@pytest.mark.parametrize("ending", ["finished", "stopped", "failed"])
def test_the_cache_is_emptied_once_the_network_is_dead(monkeypatch, ending):
    networks, alive = [], []

    class Watched(Embedding):
        def network(self, train):
            network = super().network(train)
            networks.append(weakref.ref(network))
            if ending == "failed":
                raise torch.OutOfMemoryError
            return network

    monkeypatch.setattr("recspark.models.deep.devices.usable_gpus", lambda _: [0])
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: alive.append(networks[0]() is not None))
    with StandInGPU(), suppress(torch.OutOfMemoryError):
        (next if ending == "stopped" else list)(Watched(epochs=2).fit(SMALL, Resources()))
    assert alive == [False]


def test_a_driver_that_is_too_old_is_named(monkeypatch, caplog):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Please update it.")

    for name, function in {"is_available": lambda: False, "device_count": lambda: 1, "init": start}.items():
        monkeypatch.setattr(torch.cuda, name, function)
    cause = "CUDA cannot start: The NVIDIA driver on your system is too old (found version 11040)"
    assert next(Embedding().fit(SMALL, Resources())).device == f"cpu ({cause})"
    assert cause in caplog.text
    assert next(Embedding(device="cpu").fit(SMALL, Resources())).device == "cpu"
    with pytest.raises(RuntimeError, match="too old"):
        next(Embedding(device="cuda").fit(SMALL, Resources()))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])])
def test_top_k_on_a_device_is_the_common_top_k(device):
    users = np.int32([1, 5, 30])
    table = np.random.default_rng(0).choice(np.float32([-2, -1, -0.0, 0, 0.5, NO_ANSWER]), (3, SMALL.n_items))
    found = top_on_device(torch.tensor(table, device=device), users, SMALL, 20)
    np.testing.assert_array_equal(found, top_k(table, users, SMALL.starts, SMALL.items, 20))


@pytest.mark.parametrize(
    ("address", "visible", "uuids", "number"),
    [
        ("3", "", "a b c d", 3),
        ("3", "3", "d", 0),
        ("3", "2 3", "c d", 1),
        ("3", "GPU-d", "d", 0),
        ("0", "GPU-a GPU-b", "a b", 0),
        ("1", "GPU-a GPU-b", "a b", 1),
        ("GPU-b", "", "a b", 1),
        ("MIG-b", "", "b", 0),
        ("MIG-b", "", "a b", 1),
        ("MIG-b", "MIG-a MIG-b", "x y", 1),
    ],
)
def test_an_address_is_found_among_the_visible_devices(address, visible, uuids, number):
    assert gpu_number(address, visible.split(), uuids.split()) == number


def test_an_address_that_cuda_does_not_show_is_named():
    with pytest.raises(RuntimeError, match="the GPU 5, which CUDA does not show"):
        gpu_number("5", ["0", "1"], ["a", "b"])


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
@pytest.mark.parametrize("kind", [Embedding, MLP, NCF, Autoencoder, VAE, RBM, SASRec, GRU4Rec, Caser])
def test_a_gpu_learns_what_a_cpu_does(kind):
    split, values = taste_split(), []
    for device in ("cpu", "cuda"):
        model = kind(device=device, epochs=20, learning_rate=0.01)
        last = list(model.fit(split.train, Resources()))[-1]
        assert last.device.startswith(device)
        values.append(scores(model, last.state, split, "ndcg@5"))
    assert values[1]["eval_loss"] == pytest.approx(values[0]["eval_loss"], rel=0.15)
    assert values[1]["ndcg_at_5"] == pytest.approx(values[0]["ndcg_at_5"], abs=0.08)
