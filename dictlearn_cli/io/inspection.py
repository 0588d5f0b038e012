"""The facts about a file of any kind, checked as a command that used it would check them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary, patch_shape
from dictlearn_cli.io.dictionary_file import load_dictionary, load_learned
from dictlearn_cli.io.formats import format_of_contents, split_dataset
from dictlearn_cli.io.hdf5 import FORMAT_PREFIX, open_any_hdf5, stored_kind, text
from dictlearn_cli.io.images import Layout, read_layout
from dictlearn_cli.io.patch_file import read_header
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.io.streams import input_name, readable_path
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.fields import names_dct
from dictlearn_cli.settings.files import ReadSettings

Facts = dict[str, Any]
METADATA_KINDS = ("icc", "exif", "xmp", "imagej", "ome", "fits", "mrc", "dicom", "vendor_notes")
METADATA_SHOWN = ("dpi", "nodata", "calibration", "channel_names", "levels")


def inspect_file(path: Path | str, reading: ReadSettings) -> Facts:
    """Plain values under fixed keys, of which `format` is always one."""
    if names_dct(path):
        return {"format": "dct", **dictionary_facts(load_dictionary(path))}
    facts = _facts(path, reading)
    if record := stored_record(path if split_dataset(path)[1] else readable_path(path)):
        facts["provenance"] = record
    return facts


def _facts(path: Path | str, reading: ReadSettings) -> Facts:
    format = format_of_contents(path)
    if format == "mat":
        return {"format": format, **dictionary_facts(load_dictionary(path))}
    if format != "hdf5":
        return _image_facts(read_layout(path, reading))
    with open_any_hdf5(path) as file:
        kind, version = stored_kind(file), file.attrs.get("format_version")
        made_by = file.attrs.get("program_version")
        if kind is None and "patches" in file:
            return {"format": format, **_patch_facts(path)}
    if kind not in READERS:
        raise InputError(
            f"{input_name(path)}: an HDF5 file of no kind that this dictlearn knows; "
            "list its contents with h5ls"
        )
    facts = READERS[kind](path) | ({"provenance": {"version": text(made_by)}} if made_by else {})
    return {"format": f"{FORMAT_PREFIX}{kind}", "format_version": version, **facts}


def dictionary_facts(dictionary: Dictionary) -> Facts:
    """Its geometry, the end of its training, and its settings."""
    facts: Facts = {
        "n_atoms": len(dictionary.atoms),
        "patch_shape": dictionary.patch_shape,
        "patch_size": dictionary.patch_size,
        "channels": dictionary.channels,
        "preprocessing": vars(dictionary.preprocessing),
    }
    if dictionary.usage is not None:
        facts["unused_atoms"] = int((dictionary.usage == 0).sum())
    return facts | _training_facts(dictionary.history, dictionary.settings)


def _trained_facts(path: Path | str) -> Facts:
    dictionary, learned = load_learned(path)
    seen = {"n_inputs": len(learned.seen), "updates": learned.updates} if learned else {}
    return seen | dictionary_facts(dictionary)


def last_measures(history: dict[str, np.ndarray]) -> dict[str, float]:
    """The last value in each column of a training history that has one."""
    measured = {name: column[np.isfinite(column)] for name, column in history.items()}
    return {name: column[-1].item() for name, column in measured.items() if len(column)}


def _training_facts(history: dict[str, np.ndarray], settings: dict[str, Any]) -> Facts:
    settings = {key: value for key, value in settings.items() if key != "noise_met"}  # too long
    sections = {"training": last_measures(history), "settings": settings}
    return {name: facts for name, facts in sections.items() if facts}


def _image_facts(layout: Layout) -> Facts:
    facts: Facts = {
        "format": layout.format,
        "shape": layout.shape,
        "axes": layout.axes,
        "dtype": layout.dtype,
        "planes": layout.plane_count,
        "channels": layout.channels,
        "alpha": layout.alpha,
        "metadata": [kind for kind in METADATA_KINDS if kind in layout.metadata],
    }
    return facts | {key: layout.metadata[key] for key in METADATA_SHOWN if key in layout.metadata}


def _patch_facts(path: Path | str) -> Facts:
    count, size, channels = read_header(path)
    shape = patch_shape(size, channels)
    return {"n_patches": count, "patch_shape": shape, "patch_size": size, "channels": channels}


def _codes_facts(path: Path | str) -> Facts:
    from dictlearn_cli.io.codes_file import open_codes  # This imports Numba.

    with open_codes(path) as codes:
        images, n_rows, nonzeros = [], 0, 0
        for stored in map(codes.open, codes.keys):
            entry = stored.entry
            image: Facts = {"name": entry.name, "n_codes": stored.n_rows}
            if entry.layout is not None:
                image |= {key: getattr(entry.layout, key) for key in ("shape", "axes", "dtype")}
                image["stride"] = entry.stride
            images.append(image)
            n_rows, nonzeros = n_rows + stored.n_rows, nonzeros + stored.nonzeros
        totals = {"n_images": len(images), "n_codes": n_rows, "nonzeros": nonzeros / max(n_rows, 1)}
        return {**totals, **dictionary_facts(codes.dictionary), "images": images}


def _denoiser_facts(path: Path | str) -> Facts:
    from dictlearn_cli.io.denoiser_file import load_denoiser

    model = load_denoiser(path)
    iterations, n_atoms = model.weights.shape[:2]
    size = (model.patch_size, model.patch_size)
    facts = {"iterations": iterations, "n_atoms": n_atoms, "patch_size": size}
    return {**facts, "channels": model.channels, **_training_facts(model.history, model.settings)}


READERS: dict[str | None, Callable[[Path | str], Facts]] = {
    "patches": _patch_facts,
    "dictionary": _trained_facts,
    "codes": _codes_facts,
    "denoiser": _denoiser_facts,
}
