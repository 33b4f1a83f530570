"""Event simulation: primary particles, the detector in Geant4, a parametric tracker and the calorimeters' readout."""
