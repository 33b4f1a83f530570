"""ROOT files: reading events in EDM4hep or in this package's format, and writing events and reconstructed particles."""
