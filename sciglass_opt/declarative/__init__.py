"""Support for evaluators that the user declares in a campaign file: formulas, and calling the user's own functions."""
