"""Undoing a known blur. Start with `scene.py`."""
