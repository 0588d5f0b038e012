"""Writing a TIFF page by page, always without loss."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffWriter

from dictlearn_cli.io.images.arrays import frames_are_contiguous, in_array_order
from dictlearn_cli.io.images.frames import Frame, Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.tiff.tags import XMP, description_for
from dictlearn_cli.io.stored_provenance import KEY, provenance_line

# Offsets in a classic TIFF have 32 bits; this leaves room for tags and for LZW's worst case.
CLASSIC_BYTES = 2**32 - 2**26
PAGE_OVERHEAD_BYTES = 512


class _CheckedFile(io.BufferedWriter):
    """Given a descriptor, NumPy writes to it directly and can overlook a full disk."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    tiff = layout.metadata.get("tiff", {})
    pages = in_array_order(layout, frames, path.parent)
    options = _description_options(layout) | _resolution_options(layout.metadata)
    if frames_are_contiguous(layout):
        options |= _sample_options(layout)
        planar = layout.axes.endswith("SYX")
        pages = (np.moveaxis(frame[:], 2, 0) if planar else frame[:] for frame in frames)
    else:
        pages = (page for piece in pages for page in piece.reshape(-1, *layout.shape[-2:]))
        options["photometric"] = "minisblack"
    options["compression"] = tiff.get("compression")
    options["predictor"] = bool(options["compression"]) and layout.dtype in ("uint8", "uint16")
    if "bits" in tiff and layout.dtype == "uint16":  # Packed samples, which cannot be compressed.
        options |= {"bitspersample": tiff["bits"], "compression": None, "predictor": False}
        pages = (np.minimum(page, layout.metadata["white"]) for page in pages)

    size = math.prod(layout.shape) * np.dtype(layout.dtype).itemsize
    size += size // 2 * (tiff.get("compression") == "lzw")
    big = size + PAGE_OVERHEAD_BYTES * layout.frame_count > CLASSIC_BYTES
    tags: dict[int, Any] = {tag[0]: (*tag, True) for tag in tiff.get("tags", [])}
    if "xmp" in layout.metadata:
        tags[XMP] = (XMP, 1, len(layout.metadata["xmp"]), layout.metadata["xmp"], True)
    exif = None
    if "exif" in layout.metadata and not big:
        from dictlearn_cli.io.images.tiff.exif import ExifWriter

        exif = ExifWriter(layout.metadata["exif"])
        tags = {tag[0]: tag for tag in exif.tags} | tags

    # The byte order is kept because copied tags are in it.
    with (
        _CheckedFile(io.FileIO(path, "w")) as file,
        TiffWriter(file, bigtiff=big, byteorder=tiff.get("byte_order"), ome=False) as writer,
    ):
        writer.write(
            pages,
            shape=layout.shape,
            dtype=layout.dtype,
            iccprofile=layout.metadata.get("icc"),
            extratags=list(tags.values()),
            software=provenance_line(text).decode() if (text := writing.provenance) else KEY,
            maxworkers=1,
            **options,
        )
    if exif is not None:
        exif.finish(path)


def _sample_options(layout: Layout) -> dict[str, Any]:
    tiff = layout.metadata.get("tiff", {})
    samples = layout.frame_shape[2]
    if samples == 1:
        if "lookup_table" in tiff and layout.dtype == "uint8":
            table = np.frombuffer(tiff["lookup_table"], "<u2").reshape(3, 256)
            return {"photometric": "palette", "colormap": table}
        return {"photometric": "miniswhite" if tiff.get("inverted") else "minisblack"}
    rgb = tiff.get("rgb", samples - layout.alpha == 3)
    extras = ["unspecified"] * (samples - (3 if rgb else 1))
    if layout.alpha:
        extras[-1] = "assocalpha" if layout.metadata.get("premultiplied") else "unassalpha"
    return {
        "photometric": "rgb" if rgb else "minisblack",
        "planarconfig": "separate" if layout.axes.endswith("SYX") else "contig",
        "extrasamples": extras or None,
    }


def _description_options(layout: Layout) -> dict[str, Any]:
    """tifffile's own JSON description records the shape, where nothing else does."""
    metadata = layout.metadata
    shaped = metadata.get("tiff", {}).get("shaped")
    if "imagej" in metadata or "ome" in metadata:
        shaped = None
    elif shaped is not None or ("tiff" not in metadata and layout.axes not in ("YX", "YXS")):
        shaped = {key: value for key, value in (shaped or {}).items() if key != "axes"}
        if not metadata.get("guessed_axes"):
            shaped["axes"] = layout.axes
    description = description_for(layout)
    return {"metadata": shaped, "description": description.encode() if description else None}


def _resolution_options(metadata: dict[str, Any]) -> dict[str, Any]:
    tiff = metadata.get("tiff", {})
    if "resolution" in tiff:
        return {"resolution": tuple(map(tuple, tiff["resolution"])), "resolutionunit": tiff["unit"]}
    if "dpi" in metadata:
        return {"resolution": tuple(metadata["dpi"]), "resolutionunit": "inch"}
    return {}
