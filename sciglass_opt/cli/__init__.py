"""The `sciglass-opt` program. Each command calls the Python API, and imports heavy libraries only when it runs."""

from .main import main

__all__ = ["main"]
