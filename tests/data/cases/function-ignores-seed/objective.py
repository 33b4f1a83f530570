import numpy as np


def objective(x, seed):  # noqa: ARG001
    rng = np.random.default_rng(42)
    rng.normal(size=int(x * 1e5))
    return 10 + rng.normal(size=100).mean()
