"""The primary particles of the `compact` evaluator.

`samples` has the settings of a sample, whose events come from a particle `gun` or from `event_files`.
`ddsim_readers` reads the binary and special `formats` with DD4hep's readers. `decay_trees` selects the particles of a
file's event that Geant4 simulates, `species` classifies PDG codes, and `particle_names` has Geant4's names.
"""
