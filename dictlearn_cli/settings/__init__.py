"""Every setting with its default, range and help. Nothing here imports NumPy."""
