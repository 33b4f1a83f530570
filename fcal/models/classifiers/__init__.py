"""Classifiers that distinguish photon showers from split-offs, the secondary showers of hadrons."""
