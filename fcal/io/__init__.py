"""Reading and writing files of calorimeter showers: this package's HDF5 samples, and the AI4EIC tutorial's layouts."""
