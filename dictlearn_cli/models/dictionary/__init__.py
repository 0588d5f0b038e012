"""Plain dictionaries: learning them, and restoring images with them."""
