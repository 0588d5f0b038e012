"""Denoising and inpainting, on arrays."""
