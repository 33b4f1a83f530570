"""Task graphs and the cache of their results."""
