"""Files of tuned denoisers. A checkpoint is one too."""

import json
from pathlib import Path

import h5py
import numpy as np

from dictlearn_cli.io.checksums import write_array
from dictlearn_cli.io.hdf5 import create_hdf5, open_hdf5, read_array, text
from dictlearn_cli.io.resume_group import (
    Progress,
    read_history,
    write_history,
    write_progress,
)
from dictlearn_cli.io.stored_paths import stored_settings
from dictlearn_cli.models.tuned.model import MAX_SCALE, Matrices, TunedDenoiser, descriptor_length
from dictlearn_cli.models.tuned.prior import TunedPrior
from dictlearn_cli.settings.tuning import MAX_ATOMS, MAX_ITERATIONS, MAX_PATCH_SIZE

KIND, VERSION = "denoiser", 3
# A round figure far above any trained weight. It catches damage, and NaN.
MAX_WEIGHT = 1e4
# A round figure, four times the most in a shipped denoiser. Each takes the memory of a channel.
MAX_HIDDEN_PLANES = 8


def save_denoiser(path: Path | str, model: TunedDenoiser, progress: Progress | None = None) -> None:
    """Write a denoiser and, with `progress`, what is needed to tune it further."""
    parts = model.matrices(model.weights)
    with create_hdf5(path, KIND, VERSION) as file:
        write_array(file, "analysis", model.as_patches(parts.analysis))
        write_array(file, "synthesis", model.as_patches(parts.synthesis))
        write_array(file, "evidence", parts.evidence)
        write_array(file, "memory", parts.memory[..., 0])
        write_array(file, "scales", np.array(model.scales, np.uint8))
        file.attrs["hidden_planes"] = model.hidden_planes
        file.attrs["settings"] = json.dumps(stored_settings(model.settings))
        write_history(file, model.history)
        if progress is not None:
            write_progress(file, progress)


def load_denoiser(path: Path | str) -> TunedDenoiser:
    with open_hdf5(path, KIND, VERSION) as file:
        return _read_denoiser(file)


def load_tuned_prior(path: Path | str) -> TunedPrior:
    return TunedPrior(load_denoiser(path))


def _read_denoiser(file: h5py.File) -> TunedDenoiser:
    parts = Matrices(*(read_array(file, name) for name in Matrices._fields))
    iterations, n_atoms, planes, size, _ = parts.analysis.shape
    hidden_planes = int(file.attrs["hidden_planes"]) if file.attrs["format_version"] >= 3 else 0
    if not 0 <= hidden_planes <= MAX_HIDDEN_PLANES:
        raise ValueError(f"hidden_planes must be from 0 to {MAX_HIDDEN_PLANES}")
    channels = planes - hidden_planes
    limits = (iterations, MAX_ITERATIONS), (n_atoms, MAX_ATOMS), (size, MAX_PATCH_SIZE)
    if channels not in (1, 3) or size % 2 or not all(1 <= n <= most for n, most in limits):
        raise ValueError(f"no denoiser has analysis atoms of the shape {parts.analysis.shape}")
    patch, features = (planes, size, size), (n_atoms + descriptor_length(channels),)
    for name, part, row in zip(Matrices._fields, parts, (patch, patch, features, ()), strict=True):
        if part.shape != (iterations, n_atoms, *row):
            raise ValueError(f"{name} does not match the shape of the atoms")
        if not (np.abs(part) < MAX_WEIGHT).all():
            raise ValueError(f"{name} holds values that are out of range")
    rows = [part.reshape(iterations, n_atoms, -1) for part in parts]
    weights = np.concatenate(rows, axis=2, dtype=np.float32)
    settings = dict(json.loads(text(file.attrs["settings"])))
    scales = _read_scales(file, iterations)
    history = read_history(file)
    return TunedDenoiser(weights, size, channels, settings, history, scales, hidden_planes)


def _read_scales(file: h5py.File, iterations: int) -> tuple[int, ...]:
    if file.attrs["format_version"] == 1:
        return (0,) * iterations
    scales = read_array(file, "scales")
    if scales.shape != (iterations,) or not np.isin(scales, range(MAX_SCALE + 1)).all():
        raise ValueError(f"scales must hold a number from 0 to {MAX_SCALE} for each iteration")
    return tuple(map(int, scales))
