"""The steps of APRIL (arXiv:2002.09678): event preparation, hit clustering, cluster merging and particle creation."""
