"""Read and write the data of simulated events: ROOT files, hits, and the bit fields of cell IDs."""
