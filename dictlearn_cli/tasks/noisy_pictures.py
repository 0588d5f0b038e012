"""The inputs of `tune --noisy`: windows of the files, their noise, and their second exposures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.run import Run
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.images import ImageSource, open_image
from dictlearn_cli.models.tuned.crops import CROP
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture
from dictlearn_cli.noise.cfa import split_cfa
from dictlearn_cli.noise.estimate import NoiseEstimate, estimate_noise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.settings.errors import AllFailed, InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.tuning import TuningPlan

# Of all the files together. A default run of tuning draws about twice as many.
MOST_SAMPLES = 20_000_000
_WINDOW = 512
# The noise of the instrument is found in this many windows of this side, from all its files.
_POOLED, _POOLED_SIDE = 64, 128
# Exposures of one scene differ by √2 times the noise. With this factor more, they are of two.
_MISMATCH = 2.0


@dataclass(frozen=True)
class Windows:
    """Equal parts (n, h, w, C) of one file, as floats with NaN for invalid pixels."""

    path: Path
    pixels: np.ndarray
    twins: np.ndarray | None
    corners: np.ndarray
    frame: tuple[int, int]
    colour: bool


def noisy_pictures(
    run: Run, inputs: list[Input], plan: TuningPlan
) -> tuple[list[NoisyPicture], NoiseEstimate]:
    """The pictures to learn from, and the noise that most of their files share."""
    pairs, seed = _pairs(inputs, plan.noisy.pairs, run.output), plan.examples.seed
    shared = plan.reading, MOST_SAMPLES // len(pairs), seed
    files = []
    with open_runner(run.threads) as runner:
        for outcome in runner.map(_read, pairs, shared):
            if outcome.error is None:
                gray = plan.examples.gray
                files.append(replace(outcome.value, colour=False) if gray else outcome.value)
            else:
                run.report.failure(outcome.item[0], outcome.error)
    if not files:
        raise AllFailed
    if not all(file.colour for file in files):
        files = [replace(file, colour=False) for file in files]
    settings, pictures = plan.noisy.denoising, []
    pooled = estimate_noise(_pool(files), settings, colour=files[0].colour)
    pooled = replace(
        pooled,
        groups=tuple(
            part._replace(noise=part.noise and replace(part.noise, field=None))
            for part in pooled.groups
        ),
    )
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
            its = list(_pictures(file, found))
        except InputError as error:
            run.report.failure(file.path, str(error))
            continue
        if not its:
            run.report.warn(f"{file.path}: no noise was found in it, so it is left out")
        run.report.detail(f"{file.path}: {found.describe()['model']} noise")
        pictures += its
    return pictures, pooled


def _pairs(inputs: list[Input], given: str | None, output: str) -> list[tuple[Path, Path | None]]:
    """Each input, with its second exposure if there is to be one."""
    if given is None:
        return [(found.path, None) for found in inputs]
    folder = Path(given)
    if folder.is_dir():
        others = [at for at in inputs if not at.path.resolve().is_relative_to(folder.resolve())]
        twins = {found.path: folder / found.name for found in others or inputs}
    elif len(inputs) == 1:
        twins = {inputs[0].path: folder}
    else:
        raise SettingsError(f"pairs is {given}, but must be a folder when there are several inputs")
    refuse_overwriting([output], twins.values())
    return list(twins.items())


def _read(
    pair: tuple[Path, Path | None], shared: tuple[ReadSettings, int, int], _threads: int
) -> Windows:
    (path, twin), (reading, budget, seed) = pair, shared
    with open_image(path, reading) as image:
        layout = image.layout
        frame = layout.height, layout.width
        if min(frame) < CROP:
            raise InputError(f"{path}: tuning needs images of {CROP}x{CROP} pixels or more")
        side = min(max(math.isqrt(budget // layout.channels), 2 * CROP), _WINDOW)
        counts = [-(-length // side) for length in frame]
        size = [max(length // n // 2 * 2, CROP) for length, n in zip(frame, counts, strict=True)]
        grid = layout.plane_count, frame[0] // size[0], frame[1] // size[1]
        wanted = min(max(budget // (math.prod(size) * layout.channels), 1), math.prod(grid))
        chosen = np.sort(np.random.default_rng(seed).choice(math.prod(grid), wanted, replace=False))
        places = np.transpose(np.unravel_index(chosen, grid)) * (1, *size)
        pixels, twins = _windows(image, places, size), None
    if twin is not None:
        with open_image(twin, reading) as second:
            if second.layout.shape != layout.shape:
                raise InputError(
                    f"its second exposure {twin} has the shape {second.layout.shape}, not "
                    f"{layout.shape}; give exposures of one size"
                )
            twins = _windows(second, places, size)
    return Windows(path, pixels, twins, places[:, 1:], frame, layout.colour)


def _windows(image: ImageSource, places: np.ndarray, size: list[int]) -> np.ndarray:
    windows = []
    for plane, top, left in places.tolist():
        pixels, alpha = image.plane(plane, (slice(top, top + size[0]), slice(left, left + size[1])))
        invalid = (pixels == image.layout.nodata) | (alpha is not None and alpha == 0)
        windows.append(np.where(invalid, np.nan, pixels.astype(float)))
    return np.stack(windows)


def _pool(files: Sequence[Windows]) -> np.ndarray:
    """Middles of windows, spread over the files that have as many channels as the first."""
    windows = [one for file in files for one in file.pixels]
    windows = [one for one in windows if one.shape[2] == windows[0].shape[2]]
    windows = windows[:: -(-len(windows) // _POOLED)]
    most = math.isqrt(_POOLED * _POOLED_SIDE**2 // len(windows))
    size = np.min([one.shape[:2] for one in windows], axis=0).clip(None, most // 2 * 2)
    corners = [(one.shape[:2] - size) // 4 * 2 for one in windows]
    pieces = zip(windows, corners, strict=True)
    return np.stack([one[y : y + size[0], x : x + size[1]] for one, (y, x) in pieces])


def _pictures(file: Windows, found: NoiseEstimate) -> Iterator[NoisyPicture]:
    exposures = [one for one in (file.pixels, file.twins) if one is not None]
    corners = file.corners // 2 if found.bayer else file.corners
    exposures = [split_cfa(one) if found.bayer else one for one in exposures]
    for channels, noise in found.groups:
        if noise is None or min(exposures[0].shape[1:3]) < CROP:
            continue
        for at, (top, left) in enumerate(corners.tolist()):
            works = [
                Evened.of(one[at][..., channels], noise, None, (top, left)) for one in exposures
            ]
            first, *second = (work.filled for work in works)
            picture = NoisyPicture.of(first, works[0].noise, *second)
            if second:
                _check_pair(works[0].noisy - works[1].noisy, noise)
            known = ~np.any([work.unknown.any(axis=2, keepdims=True) for work in works], axis=0)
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
