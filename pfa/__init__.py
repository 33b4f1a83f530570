"""APRIL particle flow (arXiv:2002.09678): event simulation, reconstruction, performance metrics and an evaluator.

A particle-flow algorithm (PFA) combines tracks and calorimeter hits into a list of particles. It measures charged
particles with the tracker, and only neutral particles with the calorimeters.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
