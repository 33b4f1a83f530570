"""The functions that `fcal` exports: one for each operation of the `sciglass-opt fcal` commands, and their plots."""
