"""The campaign templates of the `compact` evaluator, which `sciglass-opt init` copies."""
