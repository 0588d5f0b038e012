"""Stacks of dictionaries that are tuned for denoising."""
