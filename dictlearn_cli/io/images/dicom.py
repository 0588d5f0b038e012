"""DICOM images (PS3.3), with pydicom. `dicom_header.py` makes the header of an output.

Values are in the units that the rescale slope and intercept give, such as Hounsfield's. Padding
is nodata. An output stores its samples as the input did, but uncompressed, and colours as RGB.
"""

import tempfile
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder

from dictlearn_cli.io.images.calibration import calibration_of
from dictlearn_cli.io.images.dicom_codecs import plugin_for
from dictlearn_cli.io.images.dicom_header import (
    PIXEL_KEYWORDS,
    derived_header,
    new_header,
    of_frame,
    padding_of,
    scaling_of,
    scaling_to_hold,
)
from dictlearn_cli.io.images.frames import Frame, FrameReader, Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# Longer values, and so the pixels, are read only when they are used. A round figure.
DEFERRED_BYTES = 2**16

# Scanners bend the standard, and pydicom remarks on each value that does.
warnings.filterwarnings("ignore", module="pydicom")


class DicomFrames(FrameReader):
    def __init__(self, path: Path) -> None:
        self._dataset = dataset = _read(path)
        keywords = [keyword for keyword in PIXEL_KEYWORDS.values() if keyword in dataset]
        if not keywords or "Rows" not in dataset:
            raise InputError("this DICOM file holds no image, or is cut short")
        self._keyword, self._palette = keywords[0], "PALETTE" in dataset.PhotometricInterpretation
        count = int(dataset.get("NumberOfFrames") or 1)
        sizes = {_stack_axis(dataset): count} if count > 1 else {}
        sizes |= {"Y": dataset.Rows, "X": dataset.Columns}
        metadata = _calibration(dataset) | {"dicom": {"suffix": path.suffix}}
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            metadata["shown_inverted"] = True
        if self._palette:
            dtype = apply_color_lut(np.zeros(1, np.uint8), dataset).dtype
        else:
            shared = "PerFrameFunctionalGroupsSequence" not in dataset
            scalings = {scaling_of(dataset, at) for at in range(1 if shared else count)}
            dtype = np.result_type(*(scaling.dtype for scaling in scalings))
            if padding := padding_of(dataset):
                value = scaling_of(dataset, 0).to_values(np.array(padding.value))
                metadata["nodata"] = value.astype(dtype).item()
        sizes |= {"S": 3} if self._palette or dataset.SamplesPerPixel == 3 else {}
        shape = tuple(sizes.values())
        self.layout = Layout(shape, "".join(sizes), dtype.name, "dicom", metadata=metadata)

    def read_frame(self, index: int) -> np.ndarray:
        dataset, stored = self._dataset, self._decode(index)
        if self._palette:
            return apply_color_lut(stored, dataset)[..., :3]
        values = scaling_of(dataset, index).to_values(stored).astype(self.layout.dtype)
        if padding := padding_of(dataset):
            values[padding.covers(stored)] = self.layout.nodata
        return values

    def _decode(self, index: int) -> np.ndarray:
        syntax = self._dataset.file_meta.TransferSyntaxUID
        if not syntax.is_encapsulated:
            return get_decoder(syntax).as_array(self._dataset, index=index)[0]
        options = as_pixel_options(self._dataset, number_of_frames=1, extended_offsets=None)
        alone = encapsulate([self._encoded_frames[index]])
        return get_decoder(syntax).as_array(alone, decoding_plugin=plugin_for(syntax), **options)[0]

    @cached_property
    def _encoded_frames(self) -> list[bytes]:
        """Found in one pass, since pydicom would search from the start for each."""
        count = self.layout.frame_count
        return list(generate_frames(self._dataset.PixelData, number_of_frames=count))


def open_frames(path: Path, settings: ReadSettings) -> DicomFrames:
    return DicomFrames(path)


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    with tempfile.TemporaryFile(dir=path.parent) as pixels:
        if writing.source:
            dataset = derived_header(_read(writing.source), layout, writing)
        else:
            dataset, frames = new_header(layout, frames, writing, path.parent)
        padding = padding_of(dataset)
        for index, frame in enumerate(frames):
            scaling = scaling_to_hold(dataset, index, frame[:])
            stored = scaling.to_stored(frame[:])
            if padding:
                stored = padding.applied(stored, frame[:] == layout.nodata, scaling)
            pixels.write(stored.astype(stored.dtype.newbyteorder("<")).data)
        pixels.write(bytes(pixels.tell() % 2))  # Every value has an even length.
        pixels.seek(0)
        keyword = PIXEL_KEYWORDS.get(scaling.stored, "PixelData")
        kind = {"float32": "OF", "float64": "OD"}.get(scaling.stored, "OW")
        dataset.add_new(keyword, "OB" if dataset.BitsAllocated == 8 else kind, pixels)
        pydicom.dcmwrite(path, dataset, enforce_file_format=True)


def _read(path: Path) -> Any:
    """Old files lack the preamble and the word for their encoding, which pydicom then guesses."""
    dataset = pydicom.dcmread(path, defer_size=DEFERRED_BYTES, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _stack_axis(dataset: Any) -> str:
    """The frames of a film have times. Any others are taken for slices."""
    return "T" if "FrameTime" in dataset or "FrameTimeVector" in dataset else "Z"


def _calibration(dataset: Any) -> dict[str, Any]:
    measures = of_frame(dataset, 0, "PixelMeasuresSequence")
    spacing = measures.get("PixelSpacing")
    between_rows, between_columns = spacing if np.size(spacing) == 2 else (None, None)
    return calibration_of(
        X=(between_columns, "mm"),
        Y=(between_rows, "mm"),
        Z=(measures.get("SpacingBetweenSlices"), "mm"),
        T=(dataset.get("FrameTime"), "ms"),
    )
