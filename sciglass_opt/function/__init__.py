"""The `function` evaluator, which optimises the metrics that a plain Python function returns."""
