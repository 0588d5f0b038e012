"""HEIC, with pillow-heif. Each picture of a burst is named by its number, as `a.heic:/1`."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif

from dictlearn_cli.io.formats import split_dataset
from dictlearn_cli.io.images import heif
from dictlearn_cli.io.images.frames import FrameReader, Writing, chosen_image, numbered
from dictlearn_cli.io.images.layout import Layout, picture_layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.orientation import take_orientation
from dictlearn_cli.io.images.pillow import metadata_of, pillow_options
from dictlearn_cli.settings.files import ReadSettings

# pillow-heif's names for what tells a screen how to show an HDR picture, and for a pixel's shape.
PROPERTIES = (
    *("content_light_level", "mastering_display_colour_volume", "ambient_viewing_environment"),
    *("nominal_diffuse_white_luminance", "pixel_aspect_ratio"),
)
LOSSLESS = -1  # as pillow-heif's quality
# Phones' decoders take no large picture in one piece, so those past the first side are cut into
# tiles of the second, as an iPhone's are. Both are round figures.
MAX_UNTILED_SIDE, TILE_SIDE = 2048, 512


class HeicFrames(FrameReader):
    converted = True

    def __init__(self, path: Path) -> None:
        pictures = _open(split_dataset(path)[0])
        self._picture = picture = pictures[chosen_image(path, len(pictures))]
        info, mode = picture.info, picture.mode.partition(";")[0]
        metadata: dict[str, Any] = metadata_of(info) | {"lossy": True}
        take_orientation(metadata)  # The decoder turns the pixels, and EXIF only repeats how.
        metadata["heif"] = {key: info[key] for key in PROPERTIES if key in info}
        metadata["heif"]["bits"] = self._bits = info["bit_depth"]
        if codes := info.get("nclx_profile"):
            metadata["heif"]["primaries"] = codes["color_primaries"]
            metadata["heif"]["transfer"] = codes["transfer_characteristics"]
        if items := info["metadata"]:  # such as IPTC, and Apple's photographic styles
            metadata["heic_items"] = items
        if mode.endswith("a"):
            metadata["premultiplied"] = True
        beside = " ".join([*info.get("aux", ()), *("depth" for _ in info["depth_images"])])
        if dropped := [words for kind, words in heif.AUXILIARY.items() if kind in beside]:
            metadata["dropped"] = dropped
        shape, dtype = (*picture.size[::-1], len(mode)), "uint16" if self._bits > 8 else "uint8"
        self.layout = picture_layout(
            shape, dtype, "heic", alpha=picture.has_alpha, metadata=metadata
        )

    def read_frame(self, index: int) -> np.ndarray:
        return heif.stretched(np.asarray(self._picture), self._bits)


def list_images(file: Path) -> list[str]:
    return numbered(len(_open(file)))


def open_frames(path: Path, settings: ReadSettings) -> HeicFrames:
    return HeicFrames(path)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    (frame,) = frames
    pixels, bits = heif.as_coded(frame, layout)
    mode = ("L" if layout.channels == 1 else "RGB") + "A" * layout.alpha
    mode += f";{bits}" * (bits > 8)
    if writing.erases and "heic_items" in layout.metadata:  # They could hold a second picture.
        name_as_lost(layout.metadata, "private HEIC items")
    primaries, transfer = heif.colour_codes(layout)
    options = {
        key: value for key, value in layout.metadata.get("heif", {}).items() if key in PROPERTIES
    }
    pillow_heif.encode(
        mode,
        (layout.width, layout.height),
        pixels.tobytes(),
        encoded := io.BytesIO(),
        quality=LOSSLESS,
        chroma=444,
        bit_depth=bits,
        color_primaries=primaries,
        transfer_characteristics=transfer,
        matrix_coefficients=heif.BT601_MATRIX,
        full_range_flag=1,
        tile_size=TILE_SIDE if max(pixels.shape) > MAX_UNTILED_SIDE else 0,
        enc_params={"preset": "ultrafast", "x265:pools": "none", "x265:frame-threads": "1"},
        metadata=[] if writing.erases else layout.metadata.get("heic_items", []),
        **options,
        **pillow_options(layout.metadata),
    )
    path.write_bytes(encoded.getbuffer())


def _open(file: Path) -> Any:
    return pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
