"""Restoring patches together with the patches that resemble them."""
