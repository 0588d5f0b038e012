"""Sparse coding: matrices in, sparse codes out. Nothing here knows about images."""
