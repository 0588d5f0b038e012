"""Turning a TIFF page's stored samples into the grey or RGB picture that a viewer shows."""

from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.settings.errors import InputError

PHOTOMETRIC_TAG = 262
SUPPORTED = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.YCBCR,
)
# The JPEG decoder returns RGB already.
JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


def holds_intensities(file: TiffFile) -> bool:
    """Whether it is a microscope's file, in which a lookup table is only for display."""
    return file.is_imagej or file.is_ome or file.is_lsm or file.is_stk


def has_annotation_colours(page: Any) -> bool:
    """Zeiss's electron microscopes store grey levels, and lend a few of them to annotations."""
    table = page.colormap if page.is_sem and page.photometric == PHOTOMETRIC.PALETTE else None
    return table is not None and 0.5 < np.mean(table >> 8 == np.arange(table.shape[1])) < 1


def has_colour_palette(page: Any) -> bool:
    """A palette of greys is no colour."""
    table = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    return table is not None and (table != table[0]).any() and not has_annotation_colours(page)


class Colours:
    """How to read one page. With `in_colour`, even a grey palette gives RGB, as other pages do."""

    def __init__(self, page: Any, *, intensities: bool, in_colour: bool = False) -> None:
        kind = page.photometric if PHOTOMETRIC_TAG in page.tags else PHOTOMETRIC.MINISBLACK
        if kind not in SUPPORTED or page.dtype is None:
            raise InputError(
                f"its kind of pixel ({getattr(kind, 'name', kind)}, {page.bitspersample} bits) "
                "is not supported; save it as grey or RGB"
            )
        self.rgb = kind not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
        if intensities or (kind == PHOTOMETRIC.YCBCR and page.compression in JPEG):
            kind = PHOTOMETRIC.MINISBLACK
        self._kind, self._page = kind, page
        self._bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
        self.palette = kind == PHOTOMETRIC.PALETTE and page.colormap is not None
        if self.palette:
            self.rgb = in_colour or has_colour_palette(page)
        opacity = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
        self.alpha = bool(page.extrasamples) and page.extrasamples[-1] in opacity
        self.inks = kind == PHOTOMETRIC.SEPARATED and page.samplesperpixel >= 4
        self.samples = page.samplesperpixel + 2 * (self.palette and self.rgb) - self.inks
        few_bits = self._bits < 8 or (self.palette and self.rgb)
        self.dtype = "uint8" if few_bits else page.dtype.name
        self.unchanged = kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and self._bits >= 8

    def shown(self, stored: np.ndarray) -> np.ndarray:
        """Convert a frame `(H, W, S)`."""
        if self.palette and not self.rgb and has_annotation_colours(self._page):
            return stored
        if self.palette:
            table = self._page.colormap.T[:, : 3 if self.rgb else 1]
            # Entries have 16 bits, though some programs store 8-bit values in them.
            table = table >> (8 if table.max() > 255 and self.dtype == "uint8" else 0)
            colours = np.take(table.astype(self.dtype), stored[..., 0], axis=0)
            return np.dstack([colours, stored[..., 1:].astype(self.dtype)])
        white = {"f": 1, "i": -1}.get(stored.dtype.kind, 2**self._bits - 1)
        if self._bits < 8:
            stored, white = convert_samples(stored, "uint8", 255 / white), 255
        if self._kind == PHOTOMETRIC.MINISWHITE:
            return np.dstack([white - stored[..., :1], stored[..., 1:]])
        if self.inks:
            return np.dstack([self._inks_to_rgb(stored[..., :4], white), stored[..., 4:]])
        if self._kind == PHOTOMETRIC.YCBCR:
            from PIL import Image

            picture = Image.frombytes("YCbCr", stored.shape[1::-1], stored.tobytes())
            return np.asarray(picture.convert("RGB"))
        return stored

    def _inks_to_rgb(self, inks: np.ndarray, white: int) -> np.ndarray:
        if self._page.iccprofile and self.dtype == "uint8":
            from PIL import Image

            from dictlearn_cli.io.images.pillow import inks_to_srgb

            picture = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
            return np.asarray(inks_to_srgb(picture, self._page.iccprofile))
        paper = white - inks.astype(np.float32)
        return convert_samples(paper[..., :3] * paper[..., 3:], self.dtype, 1 / white)
