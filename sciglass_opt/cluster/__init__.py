"""Execution of task graphs: on local workers, in SLURM jobs, on an external Dask scheduler, or in this process.

`ClusterSettings` selects the workers, and `TaskExecutor` runs graphs on them. The names are imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
