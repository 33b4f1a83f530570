"""Campaign files for the SciGlass barrel calorimeter, which `sciglass-opt init` writes."""
