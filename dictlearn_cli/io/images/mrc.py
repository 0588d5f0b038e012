"""MRC2014 (Cheng et al. 2015, doi:10.1016/j.jsb.2015.04.002), with mrcfile for the header.

A header of 1,024 bytes is followed by an extended header of any length, and then by the sections.
Those of an `.mrcs` are separate particles, and lie along R; any others lie along Z.
"""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile import utils
from mrcfile.dtypes import HEADER_DTYPE

from dictlearn_cli.io.images.arrays import ArrayFrames, choose_axes
from dictlearn_cli.io.images.calibration import calibration_of, step_in
from dictlearn_cli.io.images.frames import Frame, Writing, bands
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.stored_provenance import MARK, provenance_line
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# The types that the modes 0, 1, 2, 6 and 12 store. Unsigned bytes are widened, as mrcfile does.
TYPES = ("int8", "uint8", "int16", "float32", "uint16", "float16")
# IMOD puts its stamp at this byte, and then flags of which the first says that bytes are signed.
IMOD_STAMP_AT, IMOD_STAMP = 152, 1146047817
# The extended header is padded to a multiple of this, so that the samples stay aligned.
ALIGNMENT = 16

# It remarks on every old file, which lacks the word "MAP " or the machine stamp.
warnings.filterwarnings("ignore", module="mrcfile")


def open_frames(path: Path, settings: ReadSettings) -> ArrayFrames:
    header, _ = _read_header(path)
    shape, dtype = tuple(map(int, utils.data_shape_from_header(header))), _sample_type(header)
    guess = "RYX" if path.suffix.lower() == ".mrcs" and len(shape) == 3 else "RZYX"[-len(shape) :]
    axes = choose_axes(shape, settings.axes or guess)
    metadata = _calibration(header) | {"mrc": True}
    metadata |= {} if settings.axes else {"guessed_axes": True}
    load = partial(np.memmap, path, dtype, "r", header.nbytes + int(header.nsymbt), shape)
    return ArrayFrames(Layout(shape, axes, dtype.name, "mrc", metadata=metadata), load)


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    if layout.dtype not in TYPES:
        raise InputError(
            f"{writing.shown}: MRC cannot hold {layout.dtype} samples; give --dtype float32"
        )
    if writing.source:
        header, extended = _read_header(writing.source)
    else:
        header, extended = _new_header(layout, writing), b""
    if not writing.source or _sample_type(header).name != layout.dtype:
        header.mode = utils.mode_from_dtype(np.dtype(layout.dtype))
        dtype = utils.data_dtype_from_header(header)
    else:
        dtype = _sample_type(header)
    extended = extended.partition(MARK)[0] + provenance_line(writing.provenance)
    extended += bytes(-len(extended) % ALIGNMENT)
    if not header.nsymbt:
        header.exttyp = b"MRCO"  # MRC2014 wants a type, and this one has no fixed layout.
    header.nsymbt, header.map = len(extended), b"MAP "
    header.machst = utils.machine_stamp_from_byte_order(header.mode.dtype.byteorder)

    statistics = _Statistics()
    with path.open("wb") as file:
        file.writelines((header.tobytes(), extended))
        for frame in frames:
            for sample in range(frame.shape[2]):
                for _, band in bands(frame):
                    statistics.add(band[..., sample])
                    file.write(np.ascontiguousarray(band[..., sample], dtype).data)
        header.dmin, header.dmax, header.dmean, header.rms = statistics.result()
        file.seek(0)
        file.write(header.tobytes())


class _Statistics:
    """Viewers set their contrast by these."""

    def __init__(self) -> None:
        self._bands: list[tuple[float, ...]] = []

    def add(self, band: np.ndarray) -> None:
        if (values := band[np.isfinite(band)].astype(float)).size:
            self._bands.append(
                (values.min(), values.max(), values.mean(), values.var(), values.size)
            )

    def result(self) -> tuple[float, float, float, float]:
        """The minimum, maximum, mean and standard deviation."""
        if not self._bands:
            return 0, -1, -2, -1  # MRC2014's way to say that they are unknown.
        lows, highs, means, variances, sizes = np.transpose(self._bands)
        mean = np.average(means, weights=sizes)
        variance = np.average(variances + (means - mean) ** 2, weights=sizes)
        return lows.min(), highs.max(), mean, math.sqrt(variance)


def _read_header(path: Path) -> tuple[Any, bytes]:
    with mrcfile.open(path, header_only=True, permissive=True) as file:
        extended = file.extended_header
        return file.header.copy(), b"" if extended is None else extended.tobytes()


def _sample_type(header: Any) -> np.dtype:
    """Bytes are signed since 2014. In older files, and in some of IMOD's, they are not."""
    dtype = utils.data_dtype_from_header(header)
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, IMOD_STAMP_AT)
    unsigned = not flags & 1 if stamp == IMOD_STAMP else header.dmax > np.iinfo(np.int8).max
    return np.dtype(np.uint8) if dtype == np.int8 and unsigned else dtype


def _calibration(header: Any) -> dict[str, Any]:
    """The cell's length over its number of intervals. Programs write 1 Å where they know none."""
    intervals = np.maximum([header.mx, header.my, header.mz], 1)
    steps = (header.cella.item() / intervals).astype(np.float32)
    order = [int(header.mapc), int(header.mapr), int(header.maps)]
    steps = steps[np.subtract(order, 1)] if sorted(order) == [1, 2, 3] else steps
    if (steps[:2] == 1).all():
        return {}
    axes = "XYZ" if header.ispg else "XY"  # Space group 0 means a stack of images.
    return calibration_of(
        **{axis: (str(step), "angstrom") for axis, step in zip(axes, steps, strict=False)}
    )


def _new_header(layout: Layout, writing: Writing) -> Any:
    """Every plane and channel is a section. They are a volume if they lie along Z alone."""
    header: Any = np.zeros((), HEADER_DTYPE).view(np.recarray)
    sections = layout.frame_count * layout.frame_shape[2]
    volume = 1 < sections == layout.size("Z") and not writing.name.endswith(".mrcs")
    header.nx, header.ny, header.nz = layout.width, layout.height, sections
    header.mx, header.my, header.mz = sizes = layout.width, layout.height, sections if volume else 1
    steps = (step_in(layout.metadata, axis, "angstrom") or 0 for axis in "XYZ")
    header.cella = tuple(step * size for step, size in zip(steps, sizes, strict=True))
    header.cellb = 90, 90, 90
    header.mapc, header.mapr, header.maps = 1, 2, 3
    header.ispg, header.nversion = volume, 20141
    return header
