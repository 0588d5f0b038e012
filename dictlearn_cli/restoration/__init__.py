"""Noise estimation, denoising and inpainting, on arrays."""
