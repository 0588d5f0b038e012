"""Denoisers that wrap denoisers. Start with `base.py`, and then `compose.py`."""
