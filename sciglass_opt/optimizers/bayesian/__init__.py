"""Bayesian optimisation: Gaussian processes model the metrics, and an acquisition function selects the next design.

`ax_optimizer` and `ax_model` implement the optimisers `saasbo`, `map-saas` and `gp`. The default optimiser in
`multifidelity` also uses the other modules: the batch logic, the candidate search and the preparation of the data.
"""
