"""Steering scripts, which run inside the Python interpreter of ddsim, DD4hep's simulation program.

`serve`, `pythia` and `versions` each have a function `main`, which receives ddsim's configuration object and never
returns. They exchange files with sciglass-opt in their working directory. That interpreter may be as old as Python 3.9
and cannot import sciglass-opt, so the modules of this package import only each other.
"""

DIRECTORY_PREFIX = "user-steering-"
"""The name of the directory that contains the user's own steering file starts with this."""
