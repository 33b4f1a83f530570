"""Hyperparameter tuning of the FCAL's models in campaigns: the two evaluators, and the work of one trial."""
