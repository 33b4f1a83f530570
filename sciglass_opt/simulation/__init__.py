"""Simulate any detector with DD4hep and Geant4.

The package installs DD4hep (`runtime`), generates primary particles (`sources`), writes compact XML (`assembly`), runs
DD4hep's simulation program ddsim (`ddsim`) on cached chunks of events (`chunks`), and reads the hits (`io`).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
