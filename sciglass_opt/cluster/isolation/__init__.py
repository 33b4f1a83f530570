"""Isolation of tasks from the Dask worker that runs them, so that a task can hang or crash without harming it.

Three processes take part:

- The Dask worker (`execution.py`, `task_process.py`) sends each task to a task process, and enforces its timeout.
- The supervisor (`supervisor.py`), a child of the worker, kills all descendants of the task process when that ends.
- The task process (`task_server.py`), a child of the supervisor, runs one task at a time and is kept between tasks.
"""
