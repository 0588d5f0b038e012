"""The clean inputs of `tune`: planes, or tiles of them, with NaN where a pixel is invalid."""

import math
from itertools import groupby
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.colour import with_channels
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.masks import Masks
from dictlearn_cli.batch.run import Run
from dictlearn_cli.io.images import open_image
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.models.tuned.crops import CROP, has_valid_crops, require_crop_size
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.tuning import TuningPlan
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.patches import random_tiles, read_tile

# Round figures. All the files together keep about 400 MB of float32. A file that exceeds its share
# gives tiles: small enough to come from many planes, and large enough to hold many crops.
MAX_SAMPLES, _TILE = 100_000_000, 256


def clean_pictures(run: Run, inputs: Masks, plan: TuningPlan) -> list[np.ndarray]:
    """Pictures (H, W, C) that are all in colour, or else all grey."""
    pictures, files = [], [(found.path, mask) for found, mask in inputs.items()]
    with open_runner(run.threads) as runner:
        for outcome in runner.map(_read, files, (plan, MAX_SAMPLES // len(files))):
            if outcome.error is None:
                pictures += outcome.value
            else:
                run.report.failure(outcome.item[0], outcome.error)
    if not pictures:
        raise InputError("there is nothing to tune on; give clean images that are not flat")
    grey = plan.examples.gray or any(picture.shape[2] == 1 for picture in pictures)
    return as_grey(pictures) if grey else pictures


def as_grey(pictures: list[np.ndarray]) -> list[np.ndarray]:
    rows = (with_channels(one.reshape(len(one), -1), one.shape[2], 1) for one in pictures)
    return [one[..., None] for one in rows]


def _read(
    files: tuple[Path, Path | None], shared: tuple[TuningPlan, int], _threads: int
) -> list[np.ndarray]:
    """A file's grey or RGB pictures. Unless sigmas are given, each plane gets a range of 255."""
    (path, mask), (plan, budget) = files, shared
    pictures: list[np.ndarray] = []
    with open_image(path, plan.reading) as source:
        image = FileImage(source, plan.reading, plan.nodata, [mask] if mask else [])
        size = source.layout.height, source.layout.width
        require_crop_size(path, size)
        if source.layout.plane_count * math.prod(image.shape) > budget:
            side = min(max(math.isqrt(budget // image.shape[2]), CROP), _TILE)
            size = min(size[0], side), min(size[1], side)
        chunks = random_tiles(image, size, budget, plan.examples.seed)
        for _, of_plane in groupby(chunks, key=lambda chunk: chunk.planes):
            tiles = [tile for at in of_plane if has_valid_crops(tile := read_tile(image, at))]
            low = min((float(np.nanmin(tile)) for tile in tiles), default=0)
            span = max((float(np.nanmax(tile)) for tile in tiles), default=0) - low
            for tile in tiles if span else ():
                scaled = (tile * (1 if plan.examples.min_sigma else 255 / span)).astype(np.float32)
                pictures += [scaled] if image.colour else np.dsplit(scaled, image.shape[2])
    if not pictures:
        warn(
            f"it is flat, or hardly any {CROP}x{CROP} crop is free of invalid pixels, "
            "so it is left out",
            path,
        )
    return pictures
