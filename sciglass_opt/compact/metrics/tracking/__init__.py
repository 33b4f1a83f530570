"""The built-in tracking metrics: `tracks` assigns hits to tracks, `helix` fits them, and `metrics` summarises them."""
