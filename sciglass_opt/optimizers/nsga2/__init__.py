"""NSGA-II, a genetic algorithm for several objectives.

`offspring` holds the population. `generational` and `steady_state` are the two optimisers that use it.
"""
