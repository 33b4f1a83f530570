"""Performance metrics of the reconstruction, which compare its particles with the simulation's truth."""
