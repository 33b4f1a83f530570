"""Distributed detector-design optimisation. The names here are the command line's verbs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
