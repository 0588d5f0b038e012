"""What HEIC and AVIF share. Both are HEIF files (ISO/IEC 23008-12), with different codecs.

They are written in the codec's lossless mode, with colour at full resolution, so the only error is
that of rounding to YCbCr. Samples of 10 or 12 bits are stretched to 16, and written as they were.

`metadata["heif"]` has those `bits`, and the codes of ITU-T H.273 for `primaries` and `transfer`.
"""

import numpy as np

from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.samples import convert_samples

WHITE = 2**16 - 1
# By H.273: sRGB's primaries and transfer curve, which a picture is taken to have unless it says.
SRGB = {"primaries": 1, "transfer": 13}
BT601_MATRIX = 6
# What the types of auxiliary images hold in their names, and our words for them.
AUXILIARY = {"gainmap": "HDR gain map", "matte": "portrait mattes", "depth": "depth map"}


def stretched(pixels: np.ndarray, bits: int) -> np.ndarray:
    return pixels if bits <= 8 else convert_samples(pixels, "uint16", WHITE / (2**bits - 1))


def as_coded(frame: np.ndarray, layout: Layout) -> tuple[np.ndarray, int]:
    """The inverse of `stretched`, and the number of bits."""
    if layout.dtype == "uint8":
        return frame, 8
    bits = layout.metadata["heif"]["bits"]
    return convert_samples(frame, "uint16", (2**bits - 1) / WHITE), bits


def colour_codes(layout: Layout) -> tuple[int, int]:
    """The primaries and the transfer curve."""
    said = SRGB | layout.metadata.get("heif", {})
    return said["primaries"], said["transfer"]
