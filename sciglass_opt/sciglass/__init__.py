"""The SciGlass barrel: a projective calorimeter of scintillating glass for the Electron-Ion Collider.

`SciGlass` is the evaluator. It measures a `BarrelDesign` (the towers' flare angles and counts) within a `Barrel` (the
fixed dimensions and materials), either with Geant4 or by replaying stored showers.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
