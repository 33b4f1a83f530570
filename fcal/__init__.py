"""Simulation and machine-learning models of the GlueX forward calorimeter (FCAL), a wall of lead-glass blocks.

The package simulates and reconstructs showers with Geant4, classifies them as photons or split-offs (secondary showers
of a hadron), generates photon showers without Geant4, and tunes the models' hyperparameters in campaigns.
`__init__.pyi` lists the public names, each of which is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
