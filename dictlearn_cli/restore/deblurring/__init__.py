"""Undoing a known blur. Start with `splitting.py`."""
