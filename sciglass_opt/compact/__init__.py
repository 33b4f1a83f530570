"""The `compact` evaluator, which optimises any DD4hep detector and is configured in the campaign file alone.

It is named after DD4hep's XML format, the compact file. `geometry` writes a design into that XML, `sources` supplies
the primary particles, `events` simulates them in Geant4, and `metrics` reduces the hits to values with errors.
`evaluator` has the settings, and connects those steps as cached tasks.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
