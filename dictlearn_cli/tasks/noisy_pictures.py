"""The inputs of `tune --noisy`: tiles of the files, their noise, and their second exposures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.masks import Masks
from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.run import Run
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.images import open_image
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.models.tuned.crops import CROP, require_crop_size
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture
from dictlearn_cli.noise.cfa import split_cfa
from dictlearn_cli.noise.estimate import NoiseEstimate, estimate_noise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.stabilised import Stabilised
from dictlearn_cli.settings.errors import AllFailed, InputError, SettingsError
from dictlearn_cli.settings.tuning import TuningPlan
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.patches import random_tiles, read_tile

# These are round figures, which trade memory and time against variety.
MAX_SAMPLES = 20_000_000  # Of all the files together. A default run draws about twice as many.
_TILE = 512  # The largest side of a tile.
_POOLED, _POOLED_SIDE = 64, 128  # The noise that the files share is estimated from so many squares.
# Two exposures of one scene differ by √2 σ. With this factor more, they show different scenes.
_MISMATCH = 2.0


@dataclass(frozen=True)
class Tiles:
    """Tiles (n, h, w, C) of one file, as floats with NaN for invalid pixels."""

    path: Path
    pixels: np.ndarray
    second: np.ndarray | None  # the same tiles of its second exposure
    corners: np.ndarray
    frame: tuple[int, int]  # the height and width of its planes
    colour: bool


def noisy_pictures(
    run: Run, inputs: Masks, plan: TuningPlan
) -> tuple[list[NoisyPicture], NoiseEstimate]:
    """The pictures to learn from, and the noise that most of their files share."""
    masks = {found.path: mask for found, mask in inputs.items()}
    pairs = _pairs(list(inputs), plan.noisy.pairs, run.output)
    shared = plan, masks, MAX_SAMPLES // len(pairs)
    files = []
    with open_runner(run.threads) as runner:
        for outcome in runner.map(_read, pairs, shared):
            if outcome.error is None:
                files.append(outcome.value)
            else:
                run.report.failure(outcome.item[0], outcome.error)
    if not files:
        raise AllFailed
    if plan.examples.gray or not all(file.colour for file in files):
        files = [replace(file, colour=False) for file in files]
    settings, pictures = plan.noisy.denoising, []
    pooled = estimate_noise(_pool(files), settings, colour=files[0].colour)
    # A map of the noise across the frame belongs to one file, so the shared estimate has none.
    groups = (g._replace(noise=g.noise and replace(g.noise, field=None)) for g in pooled.groups)
    pooled = replace(pooled, groups=tuple(groups))
    for file in files:
        found = estimate_noise(
            file.pixels,
            settings,
            colour=file.colour,
            corners=file.corners,
            frame=file.frame,
            remembered=pooled,
        )
        try:
            of_file = list(_pictures(file, found))
        except InputError as error:
            run.report.failure(file.path, str(error))
            continue
        if not of_file:
            warn("no noise was found in it, so it is left out", file.path)
        run.report.detail(f"{file.path}: {found.describe()['model']} noise")
        pictures += of_file
    return pictures, pooled


def _pairs(inputs: list[Input], given: str | None, output: str) -> list[tuple[Path, Path | None]]:
    """Each input, with its second exposure if there is to be one."""
    if given is None:
        return [(found.path, None) for found in inputs]
    folder = Path(given)
    if folder.is_dir():
        others = [at for at in inputs if not at.path.resolve().is_relative_to(folder.resolve())]
        seconds = {found.path: folder / found.name for found in others or inputs}
    elif len(inputs) == 1:
        seconds = {inputs[0].path: folder}
    else:
        raise SettingsError(f"pairs is {given}, but must be a folder when there are several inputs")
    refuse_overwriting([output], seconds.values())
    return list(seconds.items())


def _read(
    pair: tuple[Path, Path | None],
    shared: tuple[TuningPlan, dict[Path, Path | None], int],
    _threads: int,
) -> Tiles:
    (path, other), (plan, masks, budget) = pair, shared
    reading, seed, own_masks = plan.reading, plan.examples.seed, list(filter(None, [masks[path]]))
    with open_image(path, reading) as source:
        image = FileImage(source, reading, plan.nodata, own_masks)
        layout, second = source.layout, None
        frame = layout.height, layout.width
        require_crop_size(path, frame)
        side = min(max(math.isqrt(budget // layout.channels), 2 * CROP), _TILE)
        # Equal tiles that nearly cover the plane. Even sides keep the phase of a Bayer pattern.
        size = tuple(max(length // math.ceil(length / side) // 2 * 2, CROP) for length in frame)
        tiles = random_tiles(image, size, budget, seed)
        pixels = np.stack([read_tile(image, tile) for tile in tiles], dtype=float)
    if other is not None:
        with open_image(other, reading) as source:
            if source.layout.shape != layout.shape:
                raise InputError(
                    f"its second exposure {other} has the shape {source.layout.shape}, not "
                    f"{layout.shape}; give exposures of one size"
                )
            image = FileImage(source, reading, plan.nodata, own_masks)
            second = np.stack([read_tile(image, tile) for tile in tiles], dtype=float)
    corners = np.array([tile.corner for tile in tiles])
    return Tiles(path, pixels, second, corners, frame, layout.colour)


def _pool(files: Sequence[Tiles]) -> np.ndarray:
    """The centres of tiles, spread over the files that have as many channels as the first."""
    tiles = [one for file in files for one in file.pixels]
    tiles = [one for one in tiles if one.shape[2] == tiles[0].shape[2]]
    tiles = tiles[:: -(-len(tiles) // _POOLED)]
    max_side = math.isqrt(_POOLED * _POOLED_SIDE**2 // len(tiles))
    size = np.min([one.shape[:2] for one in tiles], axis=0).clip(None, max_side // 2 * 2)
    corners = [(one.shape[:2] - size) // 4 * 2 for one in tiles]
    placed = zip(tiles, corners, strict=True)
    return np.stack([one[y : y + size[0], x : x + size[1]] for one, (y, x) in placed])


def _pictures(file: Tiles, found: NoiseEstimate) -> Iterator[NoisyPicture]:
    exposures = [one for one in (file.pixels, file.second) if one is not None]
    corners = file.corners // 2 if found.bayer else file.corners
    exposures = [split_cfa(one) if found.bayer else one for one in exposures]
    for channels, noise in found.groups:
        if noise is None or min(exposures[0].shape[1:3]) < CROP:
            continue
        for at, (top, left) in enumerate(corners.tolist()):
            stabilised = [
                Stabilised.of(one[at][..., channels], noise, None, (top, left)) for one in exposures
            ]
            first, *second = (exposure.filled for exposure in stabilised)
            picture = NoisyPicture.of(first, stabilised[0].noise, *second)
            if second:
                _check_pair(stabilised[0].noisy - stabilised[1].noisy, noise)
            known = ~np.any([one.unknown.any(axis=2, keepdims=True) for one in stabilised], axis=0)
            yield replace(picture, trusted=picture.trusted & known)


def _check_pair(difference: np.ndarray, noise: Noise) -> None:
    if not difference.any():
        raise InputError("its second exposure is a copy of it; give one with noise of its own")
    ratio = np.sqrt(np.mean(difference**2) / (2 * noise.relative_powers.mean()))
    if ratio > _MISMATCH:
        raise InputError(
            f"it differs from its second exposure by {ratio:.1f} times what noise explains; "
            "align them, or leave out pairs"
        )
