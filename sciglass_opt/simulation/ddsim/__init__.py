"""Run ddsim, DD4hep's simulation program, in subprocesses that execute the scripts in `steering`."""
