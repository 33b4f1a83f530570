"""The campaign files that `sciglass-opt init fcal-classifier` and `sciglass-opt init fcal-generator` write."""
