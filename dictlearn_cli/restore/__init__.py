"""Denoising, inpainting and deblurring, on arrays."""
