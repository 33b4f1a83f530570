"""Support for PyTorch models: the training loop, weights files, and control of torch's seed, threads and device.

The packages `pfa` and `fcal` train their networks with it. Import its modules directly: each one imports torch,
which takes seconds.
"""
