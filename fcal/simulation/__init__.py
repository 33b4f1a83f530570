"""The Geant4 simulation of the GlueX forward calorimeter, from thrown particles to labelled showers.

`gun` and `omega` generate the particles, `geant4` simulates them in the geometry of `compact_xml`, `light` converts the
energy deposits to light, `readout` converts the light to hits, and `labeling` reconstructs and labels the showers.
`simulator` holds the settings and builds the tasks of all these steps.
"""
