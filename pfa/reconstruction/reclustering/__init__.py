"""The full reclustering, which replaces APRIL's clusters.

The hits are split into small subclusters, and a graph network predicts which fractions of each subcluster's energy
belong to nearby tracks, to photons and to neutral hadrons. Those fractions are then rounded to clusters of hits.
"""
