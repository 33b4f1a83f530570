"""The in-memory table of calorimeter showers, and pure functions on it: patches, shape features, symmetries, splits."""
