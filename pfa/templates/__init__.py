"""The campaign files that `sciglass-opt init` copies for particle flow."""
