"""Tuned denoisers: unrolled sparse-coding networks. `model` has the formulas; start there."""
