"""OME-Zarr 0.4 to 0.6, through zarr. The layout is specified at ngff.openmicroscopy.org."""

import zarr

from dictlearn_cli.io.images.zarr.reading import list_images, open_frames
from dictlearn_cli.io.images.zarr.writing import atomic_output, write_frames

# --threads is the one cap on threads, and they are spent on the pixels.
zarr.config.set({"threading.max_workers": 1})

__all__ = ["atomic_output", "list_images", "open_frames", "write_frames"]
