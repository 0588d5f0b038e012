"""The format and sample type of an output, and whether that format can hold the image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dictlearn_cli.io.formats import (
    IMAGE_FORMATS,
    as_own_file,
    format_of_name,
    is_only_read,
    listed_formats,
    missing_extra,
    split_dataset,
)
from dictlearn_cli.io.images.layout import Layout, picture_layout
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import SUFFIX_OF_FORMAT, WriteSettings


def output_layout(path: Path | str, layout: Layout, settings: WriteSettings) -> Layout:
    """The layout that `write_image` would write, or an error that says why it cannot."""
    suffix, dtype = Path(path).suffix, settings.dtype
    if format_of_name(f"{path}:/image") == "hdf5_dataset" and not split_dataset(path)[1]:
        raise SettingsError(f"{path}: an image in HDF5 needs a name, as in {path}:/image")
    if split_dataset(path)[1] and format_of_name(path) != "hdf5_dataset":
        raise SettingsError(
            f"{path}: an output is a whole file; name it as {as_own_file(str(path))}"
        )
    # A DICOM file may have any suffix, and its output may have the same.
    unknown = not format_of_name(path) and suffix != layout.metadata.get("dicom", {}).get("suffix")
    if is_only_read(path) or (unknown and suffix[1:].isalpha()):
        raise SettingsError(
            f"{path}: {suffix} is not an image format that can be written; "
            f"use {listed_formats('or', as_suffixes=True)}"
        )
    format = format_of_name(format_name(path, layout, settings)) or layout.format
    if advice := missing_extra(format):
        raise SettingsError(f"{path}: {advice}")
    output = replace(layout, format=format, dtype=dtype or layout.dtype)
    if layout.nodata is not None and output.dtype != layout.dtype:
        with np.errstate(over="ignore"):
            nodata = convert_samples(np.array([layout.nodata], float), output.dtype).item()
        output = replace(output, metadata=layout.metadata | {"nodata": nodata})
    if (capacity := IMAGE_FORMATS[output.format].capacity) is None:
        return output
    types, longest_side, holds_alpha, animated, deep = capacity
    if deep and layout.metadata.get("heif", {}).get("bits", 8) > 8 and output.plane_count == 1:
        types = (*types, "uint16")
    if dtype is None and output.dtype == "uint16" and "uint16" not in types:
        output = replace(output, dtype="uint8")
    problem, remedy = "", "name a .tif or .npy output"
    if output.plane_count > 1 and not (animated and _is_animation(output)):
        problem = f"a stack of {output.plane_count} planes"
    elif output.channels not in (1, 3):
        problem = f"{output.channels} channels{' and alpha' * output.alpha}"
    elif output.alpha and not holds_alpha:
        problem, remedy = "an alpha channel", "name a .png or .tif output"
    elif max(output.height, output.width) > longest_side:
        problem = f"more than {longest_side} pixels a side"
    elif output.dtype not in types:
        problem = f"{output.dtype} samples"
        remedy += f", or round the values with --dtype {' or '.join(types)}"
    if problem:
        raise InputError(f"{path}: {output.format.upper()} cannot hold {problem}; {remedy}")
    # These formats interleave their channels, wherever the input had them.
    shape = (layout.height, layout.width, layout.channels + layout.alpha)
    picture = picture_layout(shape, output.dtype, output.format, frames=layout.plane_count)
    return replace(output, shape=picture.shape, axes=picture.axes)


def format_name(path: Path | str, layout: Layout, settings: WriteSettings) -> str:
    """The name that decides the format: `path`, or a suffix if `path` has none, as with `-`."""
    if format_of_name(path):
        return str(path)
    if settings.format or IMAGE_FORMATS[layout.format].vendor:
        return SUFFIX_OF_FORMAT[settings.format or "ome-tiff"]
    # A folder or a part of a file cannot travel through a pipe.
    piped = is_standard_stream(path) and layout.format == "zarr"
    return ".tif" if piped or layout.format == "hdf5_dataset" else ""


def _is_animation(layout: Layout) -> bool:
    return len(layout.metadata.get("durations", ())) == layout.plane_count
