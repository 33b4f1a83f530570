"""Calorimeter energy: the estimators that convert signals to GeV, and their fit to single particles."""
