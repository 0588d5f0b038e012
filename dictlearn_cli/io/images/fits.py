"""FITS (standard 4.0), with astropy. A file is a row of header and data units, or HDUs.

Values are in the units that BSCALE and BZERO give. Images that are alike lie along an axis R, and
an output has all the input's HDUs. Images that differ are named by their HDU, as `a.fits:/2`.
"""

import gzip
import math
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy.io import fits

from dictlearn_cli.io.formats import split_dataset
from dictlearn_cli.io.images.arrays import ArrayFrames, choose_axes, in_array_order
from dictlearn_cli.io.images.frames import Frame, FrameReader, Writing
from dictlearn_cli.io.images.gzipped import is_gzipped, open_output
from dictlearn_cli.io.images.layout import Layout, Region
from dictlearn_cli.io.images.samples import in_bands, keep_nodata_apart
from dictlearn_cli.io.images.scaling import Scaling
from dictlearn_cli.io.stored_provenance import FITS_RECORD, fits_cards
from dictlearn_cli.io.truncation import BLOCK_BYTES, FITS_BLOCK_BYTES, ends_with_an_hdu
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

TYPES = {8: "uint8", 16: "int16", 32: "int32", 64: "int64", -32: "float32", -64: "float64"}
BITPIX = {name: bitpix for bitpix, name in TYPES.items()}
# The standard stores the other integers with an offset.
SHIFTED = {"int8": Scaling("uint8", 1, -128)} | {
    f"uint{bits}": Scaling(f"int{bits}", 1, 2 ** (bits - 1)) for bits in (16, 32, 64)
}
# The extensions in which pipelines keep an image's errors, weights and flags. They are copied.
ANCILLARY = re.compile(
    r"(?:.*[\W_])?(?:(?:PIXEL|GROUP)?DQ|ERR(?:OR|S)?|I?VAR(?:IANCE)?|INVVAR|UNCERT(?:AINTY)?|SIGMA"
    r"|STAT|RMS|WHT|WMAP|WEIGHTS?|MASK|BPM|FLAGS?|QUAL(?:ITY)?|CON|CTX|SAMP|TIME|EXPMAP|AREA"
    r"|WAVELENGTH|D2IMARR|WCSDVARR)(?:[\W_].*|\d*)"
)
STRUCTURE = re.compile(r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|PCOUNT|GCOUNT")
STALE = ("CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX")

# Observatories bend the standard, and astropy remarks on each card that does.
warnings.filterwarnings("ignore", module="astropy")


class _NoImage(InputError):
    pass


class FitsFrames(FrameReader):
    """The image that `path` names, or else all those of the file."""

    def __init__(self, path: Path, axes: str | None = None) -> None:
        file, name = split_dataset(path)
        with ExitStack() as stack:
            opener: Any = gzip.open if is_gzipped(file) else open
            self.file = stack.enter_context(opener(file, "rb"))
            if ends_with_an_hdu(self.file) is False:  # astropy would leave out what is missing.
                raise ValueError("it is cut short")
            self.file.seek(0)
            self.hdus = stack.enter_context(fits.open(self.file, do_not_scale_image_data=True))
            images = [at for at, hdu in enumerate(self.hdus) if _is_image(hdu)]
            measured = [at for at in images if not ANCILLARY.fullmatch(self.hdus[at].name.upper())]
            self.images = measured or images
            self.chosen = [at for at in images if f"/{at}" == name] if name else self.images
            if not images:
                raise _NoImage("this FITS file holds no image")
            if not self.chosen:
                listed = ", ".join(map(str, images))
                raise InputError(f"there is no such image; the HDUs that hold one are: {listed}")
            self._parts = [_frames(self.hdus[at], axes) for at in self.chosen]
            self.close = stack.pop_all().close  # type: ignore[method-assign]
        first, *others = (part.layout for part in self._parts)
        self.alike, self.by_region = all(other == first for other in others), True
        stacked = replace(first, shape=(len(self.chosen), *first.shape), axes="R" + first.axes)
        self.layout = stacked if others else first

    def read_region(self, index: int, region: Region) -> np.ndarray:
        part, index = divmod(index, self._parts[0].layout.frame_count)
        header = self.hdus[self.chosen[part]].header
        stored = self._parts[part].read_region(index, region)
        values = _scaling(header).to_values(stored)
        if values.dtype.kind == "f" and (blank := _blank(header)) is not None:
            values[stored == blank] = np.nan
        return values


def list_images(file: Path) -> list[str]:
    with closing(FitsFrames(file)) as frames:
        return [] if frames.alike else list(map(str, frames.images))


def has_only_tables(file: Path) -> bool:
    """Whether a sound file is a catalogue or a spectrum, say, and holds no image."""
    try:
        FitsFrames(file).close()
    except Exception as error:  # Whatever else is wrong is reported when it is opened.
        return isinstance(error, _NoImage)
    return False


def open_frames(path: Path, settings: ReadSettings) -> FitsFrames:
    frames = FitsFrames(path, settings.axes)
    if not frames.alike:
        frames.close()
        raise InputError(f"its images differ; name one by its HDU, as FILE:/{frames.images[0]}")
    return frames


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    with open_output(path, writing.name) as file:
        if not writing.source:
            _write_image(file, None, layout, frames, writing, path.parent)
            return
        with closing(FitsFrames(writing.source)) as source:
            if len(source.chosen) > 1:
                layout = replace(layout, shape=layout.shape[1:], axes=layout.axes[1:])
            for at in _kept_hdus(source):
                hdu = source.hdus[at]
                if at in source.chosen:
                    own = islice(frames, layout.frame_count)
                    _write_image(file, hdu.header, layout, own, writing, path.parent)
                elif at == 0 and _is_image(hdu) and len(source.images) > len(source.chosen):
                    file.write(_encoded(_restructured(hdu.header, "uint8", (), True), writing))
                else:
                    _copy_hdu(source.file, hdu, file, writing)


def _is_image(hdu: Any) -> bool:
    return hdu.is_image and len(hdu.shape) >= 2 and min(hdu.shape[-2:]) > 1 and all(hdu.shape)


def _scaling(header: Any) -> Scaling:
    return Scaling(TYPES[header["BITPIX"]], header.get("BSCALE", 1), header.get("BZERO", 0))


def _blank(header: Any) -> int | None:
    """The stored integer that stands for no value."""
    blank = header.get("BLANK")
    return blank if header["BITPIX"] > 0 and isinstance(blank, int) else None


def _frames(hdu: Any, given: str | None) -> ArrayFrames:
    """Three planes that are not said to be anything else are colours, as astronomers save them."""
    shape, scaling = tuple(hdu.shape), _scaling(hdu.header)
    if len(shape) > 5:
        raise InputError(f"it has {len(shape)} axes, but an image has 2 to 5")
    third = str(hdu.header.get("CTYPE3", "")).strip()
    colour = shape[:-2] == (3,) and third in ("", "RGB")
    guess = "SYX" if colour else "TZCYX" if len(shape) == 5 else "TZYX"[-len(shape) :]
    axes = choose_axes(shape, given or guess)
    metadata: dict[str, Any] = {"fits": True} | ({} if given else {"guessed_axes": True})
    if np.dtype(scaling.dtype).kind != "f" and (blank := _blank(hdu.header)) is not None:
        metadata["nodata"] = blank + int(scaling.intercept)
    layout = Layout(shape, axes, scaling.dtype, "fits", metadata=metadata)
    pixels = "section" if isinstance(hdu, fits.CompImageHDU) else "data"
    return ArrayFrames(layout, partial(getattr, hdu, pixels))


def _kept_hdus(source: FitsFrames) -> list[int]:
    """All; or, with one image of several, the primary, the tables, and its ancillary images."""
    every = range(len(source.hdus))
    if source.chosen == source.images:
        return list(every)
    own = [
        *source.chosen,
        *takewhile(lambda at: at not in source.images, every[source.chosen[0] + 1 :]),
    ]
    return [at for at in every if at in (0, *own) or not _is_image(source.hdus[at])]


def _write_image(
    file: IO[bytes],
    old: Any,
    layout: Layout,
    frames: Iterator[Frame],
    writing: Writing,
    scratch: Path,
) -> None:
    """One HDU. With the `old` header its samples are stored as before, unless --dtype is given."""
    if old is None or writing.settings.dtype:
        dtype = "float32" if layout.dtype == "float16" else layout.dtype
        scaling = SHIFTED.get(dtype, Scaling(dtype))
        has_blank = np.dtype(dtype).kind != "f" and layout.nodata is not None
        blank = int(layout.nodata or 0) - int(scaling.intercept) if has_blank else None
    else:
        scaling, blank = _scaling(old), _blank(old)
    colour = layout.colour
    if old is None:  # The samples of a pixel become planes.
        axes = layout.frame_axes + layout.sample_axis * (layout.frame_shape[2] > 1) + "YX"
        layout = replace(layout, shape=tuple(map(layout.size, axes)), axes=axes)
        frames = _as_planes(frames, layout)
    blocks: Iterator[np.ndarray] = in_array_order(layout, frames, scratch)
    if np.dtype(layout.dtype).kind == "f" and np.dtype(scaling.stored).kind != "f":
        # The slope depends on the range of all the values, so they wait in a file.
        with tempfile.TemporaryFile(dir=scratch) as waiting:
            waiting.writelines(block.data for block in blocks)
            waiting.flush()
            spooled = np.memmap(waiting, layout.dtype, "r")
        scaling, blocks = scaling.holding(spooled), in_bands(spooled)
    header = _restructured(old or fits.Header(), scaling.stored, layout.shape, file.tell() == 0)
    if old is None and layout.shape[:-2] == (3,) and not colour:
        header["CTYPE3"] = "PLANE"
    for key, value, default in ("BSCALE", scaling.slope, 1), ("BZERO", scaling.intercept, 0):
        if header.get(key, default) != value:
            header[key] = value
    if blank is None:
        header.remove("BLANK", ignore_missing=True)
    else:
        header["BLANK"] = blank
    file.write(_encoded(header, writing))
    for values in blocks:
        if values.dtype.kind == "f" and layout.nodata is not None:
            values = np.where(values == layout.nodata, np.nan, values)
        stored = scaling.to_stored(values)
        if blank is not None and values.dtype.kind == "f":
            exact = (values - scaling.intercept) / scaling.slope
            stored = keep_nodata_apart(stored, exact, math.nan, blank)
            stored[np.isnan(values)] = blank
        file.write(stored.astype(stored.dtype.newbyteorder(">")).data)
    file.write(bytes(-file.tell() % FITS_BLOCK_BYTES))


def _as_planes(frames: Iterator[Frame], layout: Layout) -> Iterator[Frame]:
    """Channels that are interleaved in `frames` are frames of their own along an axis C."""
    for frame in frames:
        if frame.shape[2] == layout.frame_shape[2]:
            yield frame
        else:
            yield from np.split(frame[:], frame.shape[2], axis=2)


def _restructured(old: Any, dtype: str, shape: tuple[int, ...], primary: bool) -> Any:
    """A header with the cards that the standard demands first, and then the others of `old`."""
    header = fits.Header([("SIMPLE", True) if primary else ("XTENSION", "IMAGE")])
    header.update(BITPIX=BITPIX[dtype], NAXIS=len(shape))
    header.update({f"NAXIS{at}": size for at, size in enumerate(reversed(shape), 1)})
    header.update({"EXTEND": True} if primary else {"PCOUNT": 0, "GCOUNT": 1})
    for card in old.copy().cards:
        if not STRUCTURE.fullmatch(card.keyword) and card.keyword not in STALE:
            header.append(card, useblanks=False, end=True)
    return header


def _encoded(header: Any, writing: Writing) -> bytes:
    """A primary header ends in the provenance, which takes the place of an earlier run's."""
    cards = header.tostring(endcard=False, padding=False).encode("ascii", "replace")
    if "SIMPLE" in header:
        cards = FITS_RECORD.sub(b"", cards) + fits_cards(writing.provenance)
    cards += b"END"
    return cards + b" " * (-len(cards) % FITS_BLOCK_BYTES)


def _copy_hdu(source: IO[bytes], hdu: Any, file: IO[bytes], writing: Writing) -> None:
    """Byte for byte, but for the primary header."""
    place = hdu.fileinfo()
    start, end = place["hdrLoc"], place["datLoc"] + place["datSpan"]
    if start == 0:
        header, start = hdu.header.copy(), place["datLoc"]
        header.remove("CHECKSUM", ignore_missing=True)
        file.write(_encoded(header, writing))
    source.seek(start)
    for at in range(start, end, BLOCK_BYTES):
        file.write(source.read(min(BLOCK_BYTES, end - at)))
    file.write(bytes(-file.tell() % FITS_BLOCK_BYTES))
