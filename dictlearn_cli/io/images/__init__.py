"""Images of every format behind one interface.

    with open_image(source) as image:
        doubled = (Slab(2.0 * pixels, alpha) for pixels, alpha in image.parts())
        write_image(target, image.layout, doubled)

Each format has a module of its name with `open_frames` and `write_frames`, which is imported only
when a file of that format is met.
"""

from dictlearn_cli.io.images.layout import Layout, Slab
from dictlearn_cli.io.images.reading import ImageSource, open_image, read_layout
from dictlearn_cli.io.images.writing import output_layout, write_image, write_picture

__all__ = [
    "ImageSource",
    "Layout",
    "Slab",
    "open_image",
    "output_layout",
    "read_layout",
    "write_image",
    "write_picture",
]
