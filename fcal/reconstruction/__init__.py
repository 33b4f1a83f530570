"""GlueX's reconstruction of showers from the calorimeter's hits: clustering, corrections and track matching."""
