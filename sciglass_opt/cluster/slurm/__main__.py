"""The program of a SLURM job: `dask worker`, whose arguments are the scheduler's address and then the options."""

import sys

from distributed.cli.dask_worker import main
from distributed.comm.addressing import get_address_host_port
from distributed.utils import get_ip

from sciglass_opt.cluster.tls_errors import isolate_tls_errors

from .worker import SlurmWorker

if __name__ == "__main__":
    isolate_tls_errors()
    scheduler_address, *options = sys.argv[1:]
    # Dask would listen on all interfaces, so select the one with a route to the scheduler.
    if "--interface" not in options:
        options += ["--host", get_ip(*get_address_host_port(scheduler_address))]
    worker_class = f"{SlurmWorker.__module__}.{SlurmWorker.__name__}"
    main([scheduler_address, *options, "--memory-limit=0", f"--worker-class={worker_class}"])
