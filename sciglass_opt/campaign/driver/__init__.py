"""The driver: the process that runs a campaign by proposing designs, sending them to workers and recording the results.

`launch` is the entry point. It prepares a run (`resume`, `initial_trials`, `region`, `screening`), executes the search
(`loop`), and measures the best designs again (`verification`). `cost_estimate` predicts a run without executing it.
"""
