"""Performance metrics, with standard errors, of the FCAL's simulated detector, classifiers and generators.

The fields of the result classes are the keys that `sciglass-opt fcal score --json` prints.
"""
