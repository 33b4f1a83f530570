"""The metrics of the `compact` evaluator, each of which reduces simulated events to a value with a standard error.

`settings` declares a metric. It is either one of the built-in `kinds`, which `factory` creates, or a `user_analysis`,
which runs a Python function or an `external_command`. Both implement the interface in `definition`.
"""
