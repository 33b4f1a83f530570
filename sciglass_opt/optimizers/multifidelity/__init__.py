"""The default optimiser, `auto`, which corrects a low-fidelity engine's estimates with measured trials.

`screening` runs before the first trial. `optimizer` then selects designs with `model` and `pareto_posterior`. Both
generate new designs with `mutation`.
"""
