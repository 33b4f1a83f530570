"""Sources of primary particles: particle guns, Pythia 8, and the HEPEvt text in which ddsim receives their events."""
