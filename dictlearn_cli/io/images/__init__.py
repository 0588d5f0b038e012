"""Images of every format behind one interface.

    with open_image(source) as image:
        doubled = (Raster(2.0 * pixels, alpha) for pixels, alpha in image.rasters())
        write_image(target, image.layout, doubled)

Each format has a module of its name; `frames.py` says what that provides.
"""

from dictlearn_cli.io.images.layout import Layout, Raster, RasterTile, Region
from dictlearn_cli.io.images.reading import ImageSource, open_image, read_layout
from dictlearn_cli.io.images.sequence import open_sequence
from dictlearn_cli.io.images.writing import write_image, write_picture

__all__ = [
    "ImageSource",
    "Layout",
    "Raster",
    "RasterTile",
    "Region",
    "open_image",
    "open_sequence",
    "read_layout",
    "write_image",
    "write_picture",
]
