"""Denoising with a plain dictionary (Elad and Aharon 2006).

Every overlapping patch is coded by OMP until what is left is no more than noise, and each pixel is
the mean of its estimates.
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
_CHUNK_VALUES = 1 << 17


def coding_to_noise(noise: Noise, length: int) -> CodingSettings:
    """OMP down to the RMS that 19 in 20 normalised patches of pure noise stay under."""
    # Correlated noise has an RMS below one, but looks more like atoms; this meets it half-way.
    level = float(noise.relative_powers.mean()) ** 0.25
    return CodingSettings(solver="omp", max_error=level * (1 + 1.7 / math.sqrt(2 * length)))


class PatchCoder:
    """Approximates patches without their means, whatever the dictionary was trained on."""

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
    """Every patch or, of large ones and volumes, still dozens over each pixel."""
    stride = 1 if math.prod(size) <= 144 and len(size) == 2 else 2
    return PatchGrid(shape, size, tuple(min(stride, side) for side in size))


def patch_pass(image: np.ndarray, dictionary: Dictionary, noise: Noise, threads: int) -> np.ndarray:
    """Denoise a normalised image or volume, with atoms that are in the same colour space."""
    size, channels = dictionary.patch_size, dictionary.channels
    coding = coding_to_noise(noise, dictionary.atoms.shape[1])
    coder, allowed = PatchCoder(dictionary, coding), (coding.max_error or 0) ** 2
    grid = dense_grid(image.shape[:-1], size)

    def denoise(part: np.ndarray) -> np.ndarray:
        padded, average = np.ascontiguousarray(grid.pad(part)), OverlapAverage(grid, channels)

        def estimate(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
            corners = grid.corners(chunk)
            patches = extract(padded, corners, size)
            return corners, _keep_excess(patches, coder.rebuild(patches), allowed)

        for corners, patches in map_in_order(
            estimate, grid.chunks(channels, _CHUNK_VALUES), threads
        ):
            average.add(corners, patches)
        return average.finish()

    parts = np.split(image, image.shape[-1] // channels, axis=-1)
    return np.concatenate([denoise(part) for part in parts], axis=-1)


def _keep_excess(patches: np.ndarray, estimates: np.ndarray, allowed: float) -> np.ndarray:
    """What the atoms cannot express is signal too, as far as its mean square exceeds `allowed`."""
    rest = patches - estimates
    squares = np.einsum("ij,ij->i", rest, rest) / rest.shape[1]
    return estimates + (1 - allowed / np.maximum(squares, allowed))[:, None] * rest
