"""The calorimeter metrics that studies quote.

`energy_scan` measures the stochastic term, the constant term and the linearity with the estimators in `scan_fit`.
`compensation` measures e/π and e/h, and `position` measures the position and angular resolutions.
"""
