"""Generative networks that sample the cell energies of a photon shower for a photon energy, without Geant4."""
