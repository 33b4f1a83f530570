"""Control of PyTorch's process-wide state: its thread count and its default random generator, and the device choice."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_default_generator_lock = threading.RLock()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Restrict torch to one thread inside the block, and restore the previous thread count afterwards.

    Small networks gain little from more threads, and the thread count changes the order of floating-point sums.
    """
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch's default CPU generator with `seed` inside the block, and restore its previous state afterwards.

    New layers draw their initial weights from that generator. All threads share it, so a thread waits here while
    another thread is inside such a block. The generators of CUDA devices are not changed.
    """
    with _default_generator_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def select_device() -> torch.device:
    """Return the current CUDA device if one is available, and otherwise the CPU.

    An empty `CUDA_VISIBLE_DEVICES` environment variable selects the CPU.
    """
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
