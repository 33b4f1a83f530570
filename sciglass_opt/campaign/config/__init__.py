"""The settings of a campaign: loading and validating them, and comparing them with those of a stored campaign."""
