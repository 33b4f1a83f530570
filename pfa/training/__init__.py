"""Training of the reclustering network: its simulated data set, its examples, its loss and its optimisation."""
