"""Shower replay: a fast approximation of Geant4 for the SciGlass barrel calorimeter.

Geant4 simulates a `library` of showers once, in a barrel of solid glass. A `sample` assigns them directions, and the
`kernel` deposits their energy in the towers of a design. `engine` creates the tasks for both steps.
"""
