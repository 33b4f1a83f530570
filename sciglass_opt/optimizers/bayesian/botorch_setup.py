"""The settings under which torch and BoTorch run: seeded, without warnings, and without compiling code."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from botorch.acquisition.multi_objective import logei

from sciglass_opt.training.torch_state import seed_torch, use_single_thread

_MIN_TRIAL_COUNT_FOR_THREADS = 400

# BoTorch would compile a kernel for this processor into the user's home directory. Other nodes of a cluster may be
# unable to run it, and a driver that is killed while compiling leaves a lock on which every later driver waits.
logei._load_attempted = True


@contextmanager
def configure_torch(seed: int, trial_count: int) -> Iterator[None]:
    """Run a block with torch's generator set to `seed` and with warnings ignored, and restore both afterwards.

    A model with a `trial_count` below 400 gets one thread. Its matrices are small, so further threads would only wait
    for the cores that the workers occupy.
    """
    thread_context = nullcontext() if trial_count >= _MIN_TRIAL_COUNT_FOR_THREADS else use_single_thread()
    # The libraries warn of each jitter that they add and each fit that they repeat, and raise an error if those fail.
    with thread_context, seed_torch(seed), warnings.catch_warnings(action="ignore"):
        yield
