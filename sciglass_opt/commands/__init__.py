"""Support for the commands that plugins add to the command line."""
