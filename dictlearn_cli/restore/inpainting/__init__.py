"""Filling in missing pixels. Start with `plane.py`."""
