"""The metrics that need only a design's geometry, and no Geant4.

`lengths` has the radiation and interaction lengths along a sample's directions, and `mass` the mass. `selection` has
the choice of subdetectors and materials that both use. ddsim runs their queries with its steering script `material`.
"""
