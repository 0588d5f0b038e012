"""Rebuilding the shipped denoisers; see `make denoisers`."""
