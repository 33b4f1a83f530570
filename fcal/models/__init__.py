"""The FCAL's PyTorch models: shower classifiers, shower generators, their training and their weights files."""
