"""Reconstruction stages: a chain of the user's commands, which turns each chunk of simulated events into a file."""
