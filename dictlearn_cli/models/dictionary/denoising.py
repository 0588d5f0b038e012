"""Denoising with a plain dictionary (Elad and Aharon 2006).

    a = argmin ‖a‖₀ subject to ‖x − aD‖ ≤ the noise level,   for every overlapping patch x

OMP finds the codes, and each pixel is the mean of its estimates aD.
"""

import math

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.patches import OverlapAverage, PatchGrid, extract
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.settings.coding import CodingSettings

CENTRED = Preprocessing(remove_mean=True, normalize=False)
_CHUNK_VALUES = 1 << 17  # Half a megabyte of float32 per task, to stay in the CPU's cache.


def omp_to_noise_level(noise: Noise, length: int) -> CodingSettings:
    """OMP that stops at the RMS which 95% of normalised patches of pure noise stay under.

    The RMS of `length` unit normals is about 1 ± 1 / √(2 · length), and Φ(1.7) ≈ 0.95.
    """
    # Correlated noise has an RMS r below 1, but is more easily fitted by atoms. √r is a compromise.
    level = float(noise.relative_powers.mean()) ** 0.25
    return CodingSettings(solver="omp", max_error=level * (1 + 1.7 / math.sqrt(2 * length)))


class PatchCoder:
    """Codes and reconstructs patches. It always removes their means, and those of the atoms."""

    def __init__(self, dictionary: Dictionary, settings: CodingSettings) -> None:
        self.channels = dictionary.channels
        self.atoms = CENTRED.apply(dictionary.atoms, self.channels)[0]
        n_atoms, length = self.atoms.shape
        self.coder = Coder(self.atoms, settings.resolved(n_atoms, length, rms=1.0))

    def rebuild(
        self, patches: np.ndarray, threads: int = 1, known: np.ndarray | None = None
    ) -> np.ndarray:
        signals, means, norms = CENTRED.apply(patches, self.channels)
        codes = self.coder.code(signals, threads, known)
        return CENTRED.undo(codes.times(self.atoms), means, norms)


def dense_grid(shape: tuple[int, ...], size: tuple[int, ...]) -> PatchGrid:
    """Stride 1 up to 12x12. Larger and 3-D patches overlap enough at stride 2, which is faster."""
    stride = 1 if math.prod(size) <= 144 and len(size) == 2 else 2
    return PatchGrid(shape, size, tuple(min(stride, side) for side in size))


def denoise_patches(
    image: np.ndarray, dictionary: Dictionary, noise: Noise, threads: int
) -> np.ndarray:
    """Denoise a normalised image or volume, with atoms that are in the same colour space."""
    size, channels = dictionary.patch_size, dictionary.channels
    coding = omp_to_noise_level(noise, dictionary.atoms.shape[1])
    coder, allowed = PatchCoder(dictionary, coding), (coding.max_error or 0) ** 2
    grid = dense_grid(image.shape[:-1], size)

    def denoise(part: np.ndarray) -> np.ndarray:
        padded, average = np.ascontiguousarray(grid.pad(part)), OverlapAverage(grid, channels)

        def estimate(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
            corners = grid.corners(chunk)
            patches = extract(padded, corners, size)
            return corners, _restore_residual(patches, coder.rebuild(patches), allowed)

        for corners, patches in map_in_order(
            estimate, grid.chunks(channels, _CHUNK_VALUES), threads
        ):
            average.add(corners, patches)
        return average.finish()

    parts = np.split(image, image.shape[-1] // channels, axis=-1)
    return np.concatenate([denoise(part) for part in parts], axis=-1)


def _restore_residual(patches: np.ndarray, estimates: np.ndarray, allowed: float) -> np.ndarray:
    """A residual whose mean square exceeds `allowed` holds signal: add it back, Wiener-shrunk."""
    rest = patches - estimates
    squares = np.einsum("ij,ij->i", rest, rest) / rest.shape[1]
    return estimates + (1 - allowed / np.maximum(squares, allowed))[:, None] * rest
