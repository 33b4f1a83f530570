"""The campaign template of the `function` evaluator."""
