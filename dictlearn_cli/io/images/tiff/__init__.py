"""TIFF, with ImageJ and OME stacks, through tifffile."""

from dictlearn_cli.io.images.tiff.reading import list_images, open_frames
from dictlearn_cli.io.images.tiff.writing import write_frames

__all__ = ["list_images", "open_frames", "write_frames"]
