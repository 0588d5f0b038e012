"""Inpainting with a plain dictionary (Mairal, Elad and Sapiro 2008).

A patch is coded on its known pixels alone, and the code then gives the others. Holes larger than a
patch are filled from their rim inward.
"""

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.patches import PatchGrid, add_patches, extract
from dictlearn_cli.models.dictionary.patch_pass import PatchCoder
from dictlearn_cli.settings.coding import CodingSettings

# The error at which coding stops, as a share of the image's range.
_CLOSE_ENOUGH = 0.012
# A round uses the patches that know at least this share of what the best-informed ones do.
_WELL_INFORMED = 0.5
_MOST_ROUNDS = 24
_LEEWAY = 0.05


def masked_pass(
    guess: np.ndarray, missing: np.ndarray, dictionary: Dictionary, threads: int
) -> np.ndarray:
    """Improve on a `guess` (H, W, C) with a range of one. The middle of a vast hole keeps it."""
    n_atoms, length = dictionary.atoms.shape
    sparsity = min(max(length // 6, 1), n_atoms)
    settings = CodingSettings(solver="omp", sparsity=sparsity, max_error=_CLOSE_ENOUGH)
    coder = PatchCoder(dictionary, settings)
    grid = PatchGrid(guess.shape[:2], dictionary.patch_size, 1)
    parts = (np.dsplit(grid.pad(a), a.shape[2] // dictionary.channels) for a in (guess, missing))
    filled = [_fill(part, gaps, grid, coder, threads) for part, gaps in zip(*parts, strict=True)]
    return np.dstack(filled)[: guess.shape[0], : guess.shape[1]]


def _fill(
    image: np.ndarray, missing: np.ndarray, grid: PatchGrid, coder: PatchCoder, threads: int
) -> np.ndarray:
    image, known = image.copy(), ~missing
    for _ in range(_MOST_ROUNDS):
        corners = _next_patches(known, grid.size)
        if not len(corners):
            break
        sums, weights = np.zeros((2, *image.shape), np.float32)
        for some in np.array_split(corners, -(-len(corners) * coder.atoms.shape[1] // 2**20)):
            seen = extract(known, some, grid.size)
            # Guessed pixels count toward a patch's mean, as the atoms have zero mean over all.
            guessed = extract(image, some, grid.size)
            patches = coder.rebuild(guessed, threads, known=seen > 0)
            # An atom that hardly touches the known pixels could have any weight.
            patches = np.clip(
                patches,
                guessed.min(axis=1, keepdims=True) - _LEEWAY,
                guessed.max(axis=1, keepdims=True) + _LEEWAY,
            )
            trust = np.broadcast_to(seen.mean(axis=1, keepdims=True) ** 4, patches.shape)
            add_patches(sums, some, trust * patches, grid.size)
            add_patches(weights, some, trust, grid.size)
        np.divide(sums, weights, out=image, where=~known & (weights > 0))
        known |= weights > 0
    return image


def _next_patches(known: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The corners of the patches that lack some pixels and know many."""
    counts = known.sum(axis=2)
    for axis, side in enumerate(size):
        counts = np.lib.stride_tricks.sliding_window_view(counts, side, axis).sum(axis=-1)
    lacking = (counts > 0) & (counts < np.prod(size) * known.shape[2])
    return np.argwhere(lacking & (counts >= _WELL_INFORMED * counts[lacking].max(initial=0)))
