"""NIfTI 1 and 2, with nibabel for the header. The voxels follow it, the first axis fastest.

So the axes i, j, k and time are our X, Y, Z and T, and an array is read as `TZYX`. Values are in
the units that the header's slope and intercept give.
"""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np

from dictlearn_cli.io.images.arrays import ArrayFrames, frame_index
from dictlearn_cli.io.images.calibration import calibration_of, step_in
from dictlearn_cli.io.images.frames import Frame, Writing, bands
from dictlearn_cli.io.images.gzipped import is_gzipped, open_output
from dictlearn_cli.io.images.layout import Layout, Region
from dictlearn_cli.io.images.samples import in_bands
from dictlearn_cli.io.images.scaling import Scaling
from dictlearn_cli.io.stored_provenance import MARK, provenance_line
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

AXES = "XYZTC"
# By their lengths in bytes. These and the next two constants are from nifti1.h and nifti2.h.
HEADERS = {348: nibabel.Nifti1Header, 540: nibabel.Nifti2Header}
LONGEST_AXIS_OF_VERSION_1 = 2**15 - 1
COMMENT = 6  # the code of an extension that holds text


class NiftiFrames(ArrayFrames):
    def __init__(self, path: Path) -> None:
        self._path, self._cleanup = path, ExitStack()
        self._zipped = is_gzipped(path)
        with gzip.open(path) if self._zipped else path.open("rb") as file:
            size = min(
                int.from_bytes(start := file.read(4), "big"), int.from_bytes(start, "little")
            )
            file.seek(0)
            self._header = header = HEADERS[size].from_fileobj(file)
        if header["magic"] != header.single_magic:
            raise InputError("its voxels are in another file; join the two, as with nib-convert")
        self._unzipped = cache(self._unzip)
        super().__init__(_layout(header), self._map, close=self._cleanup.close)

    def read_region(self, index: int, region: Region) -> np.ndarray:
        return self._scaled(super().read_region(index, region))

    def read_frames(self, indices: np.ndarray) -> np.ndarray:
        return self._scaled(super().read_frames(indices))

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        slope, intercept = _scaling(self._header)
        return stored if (slope, intercept) == (1, 0) else stored * np.float64(slope) + intercept

    def _map(self) -> np.ndarray:
        file = self._unzipped() if self._zipped else self._path
        dtype, offset = _sample_type(self._header), self._header.get_data_offset()
        return np.memmap(file, dtype, "r", offset, self.layout.shape)

    def _unzip(self) -> IO[bytes]:
        """Once, since gzip can only be read forwards, and has its checksum at the end."""
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with gzip.open(self._path) as file:
            shutil.copyfileobj(file, copy)
        copy.flush()
        return copy


def open_frames(path: Path, settings: ReadSettings) -> NiftiFrames:
    return NiftiFrames(path)


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    header = _header_for(layout, writing)
    with open_output(path, writing.name) as file:
        if _scaling(header) == (1, 0):
            header.write_to(file)
            _write_voxels(file, header.get_data_offset(), header.get_data_dtype(), layout, frames)
            return
        # The slope depends on the range of all the values, so they wait in a file.
        with tempfile.TemporaryFile(dir=path.parent) as waiting:
            _write_voxels(waiting, 0, np.dtype(layout.dtype), layout, frames)
            waiting.flush()
            _write_scaled(file, header, np.memmap(waiting, layout.dtype, "r"))


def _sample_type(header: Any) -> np.dtype:
    """Colours are records of three or four bytes."""
    dtype = header.get_data_dtype()
    return np.dtype(np.uint8) if dtype.names else dtype


def _scaling(header: Any) -> tuple[float, float]:
    slope, intercept = header.get_slope_inter()
    return (1, 0) if slope is None or header.get_data_dtype().names else (slope, intercept or 0)


def _layout(header: Any) -> Layout:
    shape, stored = tuple(map(int, header.get_data_shape())), _sample_type(header)
    if not 2 <= len(shape) <= len(AXES):
        raise InputError(f"it has {len(shape)} axes, but an image has 2 to {len(AXES)}")
    space, time = header.get_xyzt_units()
    steps = zip(AXES[:4], header.get_zooms(), (space, space, space, time), strict=False)
    known = [entry for entry in steps if entry[1:] != (1, "unknown")]
    metadata = calibration_of(**{axis: (str(step), unit) for axis, step, unit in known})
    extensions = [[one.get_code(), one.content] for one in header.extensions]
    metadata["nifti"] = {
        "header": header.binaryblock,
        "extensions": [one for one in extensions if not one[1].startswith(MARK)],
    }
    samples = len(header.get_data_dtype().names or ())
    metadata["colour"] = bool(samples)
    dtype = stored if _scaling(header) == (1, 0) else np.promote_types(stored, np.float32)
    axes = AXES[: len(shape)][::-1] + "S" * bool(samples)
    shape = shape[::-1] + (samples,) * bool(samples)
    return Layout(shape, axes, dtype.name, "nifti", samples == 4, metadata)


def _header_for(layout: Layout, writing: Writing) -> Any:
    """The input's, if it was one. Its scaled integers stay so, unless --dtype says otherwise."""
    kept = layout.metadata.get("nifti")
    header = HEADERS[len(kept["header"])](kept["header"]) if kept else _new_header(layout, writing)
    if writing.settings.dtype and kept and writing.settings.dtype != _sample_type(header).name:
        if header.get_data_dtype().names:
            raise InputError(f"{writing.shown}: NIfTI holds colours as uint8; leave dtype out")
        header.set_data_dtype(layout.dtype)
    if writing.settings.dtype:
        header.set_slope_inter(1, 0)
    comment = [COMMENT, provenance_line(writing.provenance)]
    for code, content in [comment, *(kept["extensions"] if kept else [])]:
        header.extensions.append(nibabel.nifti1.Nifti1Extension(code, content))
    header.set_data_offset(0)  # nibabel then works it out.
    return header


def _new_header(layout: Layout, writing: Writing) -> Any:
    colour = layout.colour and layout.sample_axis == layout.channel_axis and layout.dtype == "uint8"
    long = "".join(axis for axis in layout.axes if layout.size(axis) > 1)
    if set(long) - set(AXES + "S") or {"C", "S"} <= set(long) or layout.dtype == "float16":
        raise InputError(
            f"{writing.shown}: NIfTI cannot hold {layout.dtype} along the axes {layout.axes}; "
            "name a .tif output"
        )
    shape = [*map(layout.size, AXES[:4]), 1 if colour else layout.channels + layout.alpha]
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    header = HEADERS[348 if max(shape) <= LONGEST_AXIS_OF_VERSION_1 else 540]()
    header.set_data_dtype("RGB" + "A" * layout.alpha if colour else layout.dtype)
    header.set_data_shape(shape)
    steps = [step_in(layout.metadata, axis, "millimeter") for axis in "XYZ"]
    interval = step_in(layout.metadata, "T", "second")
    header.set_xyzt_units("mm" if any(steps) else None, "sec" if interval else None)
    header.set_zooms([step or 1 for step in (*steps, interval, 1)][: len(shape)])
    return header


def _write_scaled(file: IO[bytes], header: Any, values: np.ndarray) -> None:
    """The header and the voxels, which are in the file's order."""
    dtype = _sample_type(header)
    scaling = Scaling(dtype.name, *_scaling(header)).holding(values)
    header.set_slope_inter(scaling.slope, scaling.intercept)
    header.write_to(file)
    file.seek(header.get_data_offset())
    for band in in_bands(values):
        file.write(scaling.to_stored(band).astype(dtype).data)


def _write_voxels(
    file: IO[bytes], offset: int, dtype: np.dtype, layout: Layout, frames: Iterator[Frame]
) -> None:
    """Seek to each plane's place, since frames come in the axis order of the input."""
    together = len(dtype.names or [None])
    dtype = np.dtype(np.uint8) if dtype.names else dtype
    row_bytes = layout.width * together * dtype.itemsize
    for number, frame in enumerate(frames):
        place = dict(zip(layout.axes, frame_index(layout, number, layout.whole), strict=True))
        time, depth, channel = (at if isinstance(at := place.get(a), int) else 0 for a in "TZC")
        for rows, band in bands(frame):
            for sample in range(0, band.shape[2], together):
                plane = ((channel + sample) * layout.size("T") + time) * layout.size("Z") + depth
                file.seek(offset + (plane * layout.height + rows.start) * row_bytes)
                file.write(np.ascontiguousarray(band[..., sample : sample + together], dtype).data)
