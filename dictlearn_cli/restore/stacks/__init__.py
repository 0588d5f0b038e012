"""Restoring the planes of a stack together, across time and depth."""
