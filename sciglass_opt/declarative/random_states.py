"""Reseeding the random generators that the user's code creates at import time.

Every worker imports the same code, so each would otherwise start from the same generator state, and different trials
would get the same noise.
"""

import gc
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

_MAX_DEPTH = 5
"""The number of references to follow, enough to reach a generator in an attribute of an object in a global list."""


@contextmanager
def reseed_global_generators() -> Iterator[None]:
    """After the block, seed the global generators of `random` and numpy from entropy if the block changed them."""
    python_state, numpy_state = random.getstate(), _get_numpy_state()
    yield
    if random.getstate() != python_state:
        random.seed()
    if _get_numpy_state() != numpy_state:
        np.random.seed()  # noqa: NPY002 - it is the generator that the user's code draws from


def _get_numpy_state() -> list[Any]:
    return [np.asarray(part).tolist() for part in np.random.get_state()]  # noqa: NPY002


def reseed_reachable_generators(roots: Iterable[Any], user_module_names: Iterable[str]) -> None:
    """Seed from entropy each generator that `roots` refer to, directly or indirectly.

    References through a module are followed only for `__main__` and `user_module_names`, and not for libraries.
    """
    user_names = {"__main__", *user_module_names}
    libraries = [module for name, module in list(sys.modules.items()) if name not in user_names]
    visited_ids = {id(vars(module)) for module in libraries if isinstance(module, ModuleType)}
    frontier = list(roots)
    for _ in range(_MAX_DEPTH + 1):
        objects = {id(obj): obj for obj in frontier if id(obj) not in visited_ids}
        visited_ids.update(objects)
        for obj in objects.values():
            _reseed_if_generator(obj)
        frontier = gc.get_referents(*(obj for obj in objects.values() if not isinstance(obj, type)))


def _reseed_if_generator(obj: Any) -> None:
    if isinstance(obj, np.random.Generator):
        obj.bit_generator.state = type(obj.bit_generator)().state
    elif isinstance(obj, np.random.RandomState | random.Random):
        obj.seed()
