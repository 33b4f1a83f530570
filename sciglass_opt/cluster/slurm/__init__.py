"""The workers of `cluster.kind = "slurm"`: Dask workers in batch jobs, with a scheduler in the driver's process.

The driver, which is the process that runs the campaign, uses `backend.py` to start and stop everything, `autoscaler.py`
to keep the right number of jobs, `job_script.py` to submit one, and `queue.py` to call SLURM's commands. Inside a job,
`__main__.py` starts the workers of `worker.py`.
"""
