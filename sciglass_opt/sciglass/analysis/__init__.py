"""Analyse events in the SciGlass barrel: from tower hits to cluster energies, metrics and report curves."""
