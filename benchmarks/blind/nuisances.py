"""What else a real file holds. Each nuisance changes a case, and says which pixels it spoiled."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.blind.cameras import Rng, between
from benchmarks.blind.contents import text


@dataclass(frozen=True)
class Case:
    """Arrays are (H, W, C)."""

    clean: np.ndarray
    plain: np.ndarray  # with the noise alone
    noisy: np.ndarray
    spoiled: np.ndarray  # not scored

    def covered(self, where: np.ndarray, values: np.ndarray | float) -> "Case":
        where = np.broadcast_to(np.atleast_3d(where), self.noisy.shape)
        return replace(self, noisy=np.where(where, values, self.noisy), spoiled=where)


def _frame(case: Case, rng: Rng) -> np.ndarray:
    """A bar, a border on all sides, or all but a disc."""
    down, across = np.indices(case.clean.shape[:2]) / len(case.clean) - 0.5
    shapes = (
        down > rng.uniform(0, 0.4),
        np.maximum(abs(down), abs(across)) > rng.uniform(0.3, 0.45),
        np.hypot(down, across) > rng.uniform(0.35, 0.55),
    )
    return shapes[rng.integers(3)]


def nothing(case: Case, rng: Rng) -> Case:
    return case


def border(case: Case, rng: Rng) -> Case:
    return case.covered(_frame(case, rng), rng.choice([0, 255, rng.uniform(0, 255), -9999]))


def caption(case: Case, rng: Rng) -> Case:
    """A bar of text, as an electron microscope puts under its pictures."""
    side = len(case.clean)
    bar = np.indices((side, side))[0] > side * rng.uniform(0.7, 0.9)
    words = 255 * text([], side, rng).mean(axis=2, keepdims=True)
    words[:, int(side * rng.uniform(0.3, 0.9)) :] = np.median(words)
    return case.covered(bar, np.rint(words))


def nodata(case: Case, rng: Rng) -> Case:
    scattered = rng.random(case.clean.shape[:2]) < between(0.001, 0.1, rng)
    return case.covered(_frame(case, rng) | scattered, np.nan)


def clipping(case: Case, rng: Rng) -> Case:
    top = max(255, np.quantile(case.noisy, 0.9), case.clean.max())
    return replace(case, noisy=case.noisy.clip(0, top))


def hot_pixels(case: Case, rng: Rng) -> Case:
    hot = rng.random(case.noisy.shape) < between(3e-4, 5e-3, rng)
    return case.covered(hot, np.ptp(case.noisy) * between(5, 200, rng))


def stripes(case: Case, rng: Rng) -> Case:
    shape = rng.permutation([len(case.clean), 1])
    offsets = np.std(case.noisy - case.clean) * rng.uniform(0.1, 0.6) * rng.normal(size=(*shape, 1))
    return replace(case, noisy=case.noisy + offsets)


def units(case: Case, rng: Rng) -> Case:
    scale, offset = 10 ** rng.uniform(-30, 30), rng.choice([0, -128, 1e9])
    moved = (scale * (one + offset) for one in (case.clean, case.plain, case.noisy))
    return Case(*moved, case.spoiled)


def mosaic(colour: np.ndarray, rng: Rng) -> np.ndarray:
    """What a Bayer sensor sees of a picture. It comes before the noise."""
    down, across = np.indices(colour.shape[:2]) + rng.integers(2, size=(2, 1, 1))
    seen = colour * [rng.uniform(0.3, 0.8), 1, rng.uniform(0.3, 0.8)]
    return np.take_along_axis(seen, (down % 2 + across % 2)[..., None], 2)


_KINDS = nothing, border, caption, nodata, clipping, hot_pixels, stripes, units
NUISANCES = {kind.__name__: kind for kind in _KINDS}
