"""The search methods that propose a campaign's designs, behind one ask/tell interface.

`create_optimizer` takes a `Problem` and `OptimizerSettings`, and returns an `Optimizer`. The methods are in `sobol`,
`nsga2`, `bayesian` and `multifidelity` (the default, named `auto`). `region` finds the coordinates in which they
search when `optimizer.coordinates = "pca"`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
