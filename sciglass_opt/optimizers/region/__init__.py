"""The feasible region: a search box that is fitted to MCMC samples of the valid designs.

`estimation` is the entry point. It samples the evaluator's density with `mcmc` and the steps of `moves`, and returns
the `Region` of `region`.
"""
