"""Install and activate the runtime: a private conda environment with DD4hep, Geant4 and Pythia 8."""
