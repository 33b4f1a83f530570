"""The reconstruction of particles from hits and tracks. No module of this package reads the simulation's truth."""
