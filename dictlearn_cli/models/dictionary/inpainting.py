"""Inpainting with a plain dictionary (Mairal, Elad and Sapiro 2008).

    a = argmin ‖M ⊙ (x − aD)‖² subject to ‖a‖₀ ≤ k,   where the mask M is 1 at known pixels

aD then gives the missing pixels. Holes larger than a patch are filled in rounds, from the rim in.
"""

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.patches import PatchGrid, add_patches, extract
from dictlearn_cli.models.dictionary.denoising import PatchCoder
from dictlearn_cli.settings.coding import CodingSettings

# These are round figures, for an image of range 1.
_MAX_ERROR = 0.012  # OMP stops at this RMS error: about 3 of 255 levels.
# A round codes the patches with at least this share of the known pixels of the best known patch.
_MIN_KNOWN_SHARE = 0.5
_MAX_ROUNDS = 24  # Bounds the time spent on a large hole.
_MAX_OVERSHOOT = 0.05  # How far an estimate may leave the range of its patch.


def inpaint_patches(
    guess: np.ndarray, missing: np.ndarray, dictionary: Dictionary, threads: int
) -> np.ndarray:
    """Refine an initial `guess` (H, W, C) of range 1. Pixels that no round reaches keep it."""
    n_atoms, length = dictionary.atoms.shape
    sparsity = min(max(length // 6, 1), n_atoms)
    settings = CodingSettings(solver="omp", sparsity=sparsity, max_error=_MAX_ERROR)
    coder = PatchCoder(dictionary, settings)
    grid = PatchGrid(guess.shape[:2], dictionary.patch_size, 1)
    parts = (np.dsplit(grid.pad(a), a.shape[2] // dictionary.channels) for a in (guess, missing))
    filled = [_fill(part, gaps, grid, coder, threads) for part, gaps in zip(*parts, strict=True)]
    return np.dstack(filled)[: guess.shape[0], : guess.shape[1]]


def _fill(
    image: np.ndarray, missing: np.ndarray, grid: PatchGrid, coder: PatchCoder, threads: int
) -> np.ndarray:
    image, known = image.copy(), ~missing
    for _ in range(_MAX_ROUNDS):
        corners = _next_patches(known, grid.size)
        if not len(corners):
            break
        sums, weights = np.zeros((2, *image.shape), np.float32)
        for some in np.array_split(corners, -(-len(corners) * coder.atoms.shape[1] // 2**20)):
            seen = extract(known, some, grid.size)
            # Guessed pixels count toward a patch's mean, as the atoms have zero mean over all.
            guessed = extract(image, some, grid.size)
            patches = coder.rebuild(guessed, threads, known=seen > 0)
            # An atom that hardly touches the known pixels could get any coefficient, so clip.
            patches = np.clip(
                patches,
                guessed.min(axis=1, keepdims=True) - _MAX_OVERSHOOT,
                guessed.max(axis=1, keepdims=True) + _MAX_OVERSHOOT,
            )
            weight = np.broadcast_to(seen.mean(axis=1, keepdims=True) ** 4, patches.shape)
            add_patches(sums, some, weight * patches, grid.size)
            add_patches(weights, some, weight, grid.size)
        np.divide(sums, weights, out=image, where=~known & (weights > 0))
        known |= weights > 0
    return image


def _next_patches(known: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The corners of the patches that have some missing pixels and enough known ones."""
    counts = known.sum(axis=2)
    for axis, side in enumerate(size):
        counts = np.lib.stride_tricks.sliding_window_view(counts, side, axis).sum(axis=-1)
    lacking = (counts > 0) & (counts < np.prod(size) * known.shape[2])
    return np.argwhere(lacking & (counts >= _MIN_KNOWN_SHARE * counts[lacking].max(initial=0)))
