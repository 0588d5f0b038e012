"""Movies as scanning microscopes and other detectors record them, denoised with no flags.

    python -m benchmarks.movies [QUALITY [MOVIE]]

Each figure is the lead in dB over the Gaussian blur of single planes that has the least true error.
In brackets is the lead over the best blur that also runs across planes.

MOVIE is a real recording as TIFF. Its first half is denoised, and scored against the mean of the
second, less that mean's own noise. Motion and activity count as error there.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import tifffile
from scipy import ndimage, signal

from benchmarks.processes import print_table
from benchmarks.stacks import ours, tissue

FRAMES, SIDE = 12, 112
Rng = np.random.Generator


def panned(speed: float, rng: Rng) -> np.ndarray:
    """Tissue that moves by so many pixels a frame. All scenes have a mean of about one."""
    picture = 0.1 + tissue(SIDE + 3 * FRAMES)
    moved = [ndimage.shift(picture, (-0.4 * speed * t, -speed * t)) for t in range(FRAMES)]
    return np.array(moved)[:, :SIDE, :SIDE] / picture.mean()


def firing(rng: Rng) -> np.ndarray:
    """Still tissue, with cells that light up at once and fade over a few frames."""
    spikes = rng.random((FRAMES, SIDE, SIDE)) < 1e-4
    cells = ndimage.gaussian_filter(150.0 * spikes, (0, 3, 3))
    return panned(0, rng) + signal.lfilter([1], [1, -0.6], cells, axis=0)


def volume(rng: Rng) -> np.ndarray:
    """Texture everywhere, which changes from each plane to the next."""
    texture = ndimage.gaussian_filter(rng.normal(size=(FRAMES, SIDE, SIDE)), (1, 1.5, 1.5))
    return np.exp(0.5 * texture / texture.std())


def photomultiplier(photons: float, tail: float, scene: np.ndarray, rng: Rng) -> np.ndarray:
    """Each photon gives a pulse of random height, which decays along the scan line.

    Returns the recording and its expectation, as do the other detectors.
    """
    pulses = rng.gamma(2 * rng.poisson(photons * scene), 0.5) + rng.normal(0, 0.1, scene.shape)
    return signal.lfilter([1 - tail], [1, -tail], [pulses, photons * scene])


def camera(photons: float, scene: np.ndarray, rng: Rng) -> np.ndarray:
    return np.array([rng.normal(rng.poisson(photons * scene), 1), photons * scene])


def grain(scene: np.ndarray, rng: Rng) -> np.ndarray:
    return np.array(
        [scene + ndimage.gaussian_filter(rng.normal(size=scene.shape), (0, 1, 1)), scene]
    )


def speckle(scene: np.ndarray, rng: Rng) -> np.ndarray:
    return np.array([scene * rng.gamma(4, 1 / 4, scene.shape), scene])


SCENES: dict[str, Callable[[Rng], np.ndarray]] = {
    "Still": partial(panned, 0),
    "Drifting": partial(panned, 0.3),
    "Fast": partial(panned, 2.5),
    "Firing": firing,
    "Volume": volume,
}
DETECTORS: dict[str, Callable[[np.ndarray, Rng], np.ndarray]] = {
    "Photomultiplier, 0.2 photons": partial(photomultiplier, 0.2, 0.2),
    "Photomultiplier, 1.5 photons": partial(photomultiplier, 1.5, 0.2),
    "Photomultiplier, 10 photons, long pulses": partial(photomultiplier, 10, 0.6),
    "Camera, 2 photons": partial(camera, 2),
    "Camera, 200 photons": partial(camera, 200),
    "Coarse grain": grain,
    "Speckle": speckle,
}


def movie(scene: str, detector: str) -> np.ndarray:
    """The recording, and its expectation."""
    rng = np.random.default_rng(0)
    return DETECTORS[detector](SCENES[scene](rng), rng)


def blur_errors(noisy: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """The least mean squared error of a blur within planes, and of any blur."""
    errors = np.array(
        [
            [
                np.mean((ndimage.gaussian_filter(noisy, (along, across, across)) - clean) ** 2)
                for across in (0.4, 0.6, 0.8, 1.1, 1.5, 2, 3, 4)
            ]
            for along in (0, 0.6, 1, 2, 4)
        ]
    )
    return np.array([errors[0].min(), errors.min()])


def rows(quality: str) -> Iterator[list[str]]:
    for detector in DETECTORS:
        cells = [detector]
        for scene in SCENES:
            noisy, clean = movie(scene, detector)
            error = np.mean((ours(noisy, quality=quality) - clean) ** 2)
            flat, deep = 10 * np.log10(blur_errors(noisy, clean) / error)
            cells.append(f"{flat:+.1f} ({deep:+.1f})")
        yield cells


def held_out_row(path: str, quality: str) -> list[str]:
    first, second = np.array_split(tifffile.imread(path).astype(float), 2)
    floor = second.var(axis=0, ddof=1).mean() / len(second)
    results = ndimage.gaussian_filter(first, (0, 2, 2)), ours(first, quality=quality)
    return [f"{(np.mean((one - second.mean(axis=0)) ** 2) - floor) ** 0.5:.0f}" for one in results]


def main() -> None:
    quality = sys.argv[1] if sys.argv[1:] else "best"
    print_table("Movies with no flags, above the best blur", ["Detector", *SCENES], rows(quality))
    for path in sys.argv[2:]:
        print_table("RMS error", ["Blur of σ 2", "`denoise`"], [held_out_row(path, quality)])


if __name__ == "__main__":
    main()
