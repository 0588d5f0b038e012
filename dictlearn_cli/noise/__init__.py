"""Noise models (`model`), and blind noise estimation (`estimate`; start there)."""
