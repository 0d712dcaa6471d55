"""Which device a fit trains on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from recspark.models.base import Resources


def usable_gpus(resources: Resources) -> list[int]:
    """The task's GPUs as torch numbers them, which is by their place in CUDA_VISIBLE_DEVICES if that is set."""
    if resources.gpus == () or not torch.cuda.is_available():
        return []
    if resources.gpus is None:
        return list(range(torch.cuda.device_count()))
    return [gpu_number(address, os.environ.get("CUDA_VISIBLE_DEVICES")) for address in resources.gpus]


def gpu_number(address: str, visible: str | None) -> int:
    if visible is None:
        return int(address)
    return visible.split(",").index(address) if address in visible.split(",") else 0


@contextmanager
def claim_device(wanted: str, resources: Resources) -> Iterator[torch.device]:
    gpus = [] if wanted == "cpu" else usable_gpus(resources)
    if not gpus:
        if wanted == "cuda":
            raise RuntimeError("device is cuda, and this task has no GPU")
        yield torch.device("cpu")
        return
    with first_free(gpus, resources.locks) as gpu, torch.cuda.device(gpu):
        try:
            yield torch.device("cuda", gpu)
        finally:
            torch.cuda.empty_cache()


@contextmanager
def first_free(gpus: list[int], locks: str | None) -> Iterator[int]:
    """Wait for a GPU that no other fit holds. Spark cannot see to that locally, nor under RAPIDS."""
    if locks is None:
        yield gpus[0]
        return
    for gpu in cycle(gpus):
        lock = FileLock(Path(locks, f"recspark-gpu-{gpu}.lock"))
        with suppress(Timeout):
            lock.acquire(timeout=0.1)
            break
    try:
        yield gpu
    finally:
        lock.release()
