"""Errors, settings, files and processes: support code with no knowledge of detectors or campaigns."""
