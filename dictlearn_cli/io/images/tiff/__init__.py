"""TIFF, with ImageJ and OME stacks, through tifffile."""

from dictlearn_cli.io.images.tiff.reading import open_frames
from dictlearn_cli.io.images.tiff.writing import write_frames

__all__ = ["open_frames", "write_frames"]
