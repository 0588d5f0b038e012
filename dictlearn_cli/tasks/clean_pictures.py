"""The inputs of `tune` where they are clean: planes or windows of them, scaled alike."""

from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.colour import with_channels
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.run import Run
from dictlearn_cli.io.images import open_image
from dictlearn_cli.models.tuned.crops import CROP
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.tuning import ExampleSettings, TuningPlan

# Of all the images together, about this many samples are kept in memory.
MOST_SAMPLES = 100_000_000
_WINDOW = 256


def clean_pictures(run: Run, paths: list[Path], plan: TuningPlan) -> list[np.ndarray]:
    """Pictures (H, W, C) that are all in colour, or else all grey."""
    examples, pictures = plan.examples, []
    shared = plan.reading, examples, MOST_SAMPLES // len(paths)
    with open_runner(run.threads) as runner:
        for outcome in runner.map(_read, paths, shared):
            if outcome.error is None:
                pictures += outcome.value
            else:
                run.report.failure(outcome.item, outcome.error)
    if not pictures:
        raise InputError("there is nothing to tune on; give clean images that are not flat")
    return (
        as_grey(pictures) if examples.gray or any(p.shape[2] == 1 for p in pictures) else pictures
    )


def _read(
    path: Path, payload: tuple[ReadSettings, ExampleSettings, int], threads: int
) -> list[np.ndarray]:
    """A file's grey or RGB pictures: its planes or, if they are too much, windows of them."""
    reading, settings, budget = payload
    rng = np.random.default_rng(settings.seed)
    pictures: list[np.ndarray] = []
    with open_image(path, reading) as image:
        layout = image.layout
        if min(layout.height, layout.width) < CROP:
            raise InputError(f"{path}: tuning needs images of {CROP}x{CROP} pixels or more")
        planes = min(layout.plane_count, max(budget // (_WINDOW**2 * layout.channels), 1))
        for index in np.sort(rng.choice(layout.plane_count, planes, replace=False)):
            plane = image.plane(int(index)).pixels
            span = float(plane.max()) - float(plane.min())
            if not np.isfinite(span):
                raise InputError(f"{path}: it holds NaN or infinity; inpaint it first")
            if span > 0:
                scale = 1 if settings.min_sigma else 255 / span
                for window in _windows(plane, budget // planes, rng):
                    scaled = (window * scale).astype(np.float32)
                    pictures += [scaled] if layout.colour else np.dsplit(scaled, layout.channels)
    return pictures


def _windows(plane: np.ndarray, budget: int, rng: np.random.Generator) -> list[np.ndarray]:
    if plane.size <= budget:
        return [plane]
    side = min(_WINDOW, *plane.shape[:2], max(int((budget / plane.shape[2]) ** 0.5), CROP))
    count = max(budget // (side**2 * plane.shape[2]), 1)
    corners = rng.integers(np.array(plane.shape[:2]) - side + 1, size=(count, 2))
    return [plane[top : top + side, left : left + side] for top, left in corners]


def as_grey(pictures: list[np.ndarray]) -> list[np.ndarray]:
    rows = (with_channels(one.reshape(len(one), -1), one.shape[2], 1) for one in pictures)
    return [one[..., None] for one in rows]
