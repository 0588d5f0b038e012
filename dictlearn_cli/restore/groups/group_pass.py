"""One pass of NL-Bayes (Lebrun, Buades and Morel 2013) over a picture.

Similar patches are grouped (`matching.py`), each group is Wiener-filtered (`wiener.py`), and every
pixel becomes the mean of all its estimates.
"""

import numpy as np

from dictlearn_cli.arrays.patches import PatchGrid
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.compute.simd import aligned_zeros
from dictlearn_cli.noise.spectrum import patch_covariance
from dictlearn_cli.restore.groups.matching import WINDOW, find_groups
from dictlearn_cli.restore.groups.wiener import WIDTH, filter_groups

# Empirical: a smaller stride between references, or larger patches and groups, take more time.
PATCH_SIZE, STRIDE, GROUP_SIZE = 7, 4, 48
# Rows of references for each call on a thread. It fixes the order in which sums are taken.
_ROWS_PER_TASK = 6


def group_pass(
    noisy: np.ndarray, pilot: np.ndarray, powers: np.ndarray, threads: int
) -> np.ndarray:
    """A second estimate of `noisy` (H, W, C), guided by `pilot`.

    `powers` (C, 64) is the spectrum of the noise, which is about one at low frequencies. The first
    channel chooses the groups for all.
    """
    height, width, channels = noisy.shape
    smallest = WINDOW + PATCH_SIZE - 1
    grow = ((0, 0), (0, max(smallest - height, 0)), (0, max(smallest - width, 0)))
    noisy, pilot = (
        np.ascontiguousarray(np.pad(np.moveaxis(image, 2, 0), grow, "symmetric"), np.float32)
        for image in (noisy, pilot)
    )
    tops, lefts = PatchGrid(noisy.shape[1:], (PATCH_SIZE, PATCH_SIZE), STRIDE).starts
    pitch = noisy.shape[2]
    offsets = (np.arange(PATCH_SIZE)[:, None] * pitch + np.arange(PATCH_SIZE)).ravel()
    covariances = aligned_zeros((channels, WIDTH, WIDTH))
    covariances[:, : len(offsets), : len(offsets)] = patch_covariance(powers, PATCH_SIZE)

    def filter_rows(rows: np.ndarray) -> tuple[slice, np.ndarray, np.ndarray]:
        members = np.vstack([find_groups(pilot[0], PATCH_SIZE, t, lefts, GROUP_SIZE) for t in rows])
        span = slice(members.min(), members.max() + offsets[-1] + 1)
        members -= span.start
        sums = np.zeros((channels, span.stop - span.start), np.float32)
        indices = offsets.astype(np.uint64), members.view(np.uint64)
        for at, (covariance, power) in enumerate(zip(covariances, powers, strict=True)):
            images, white = (noisy[at].ravel()[span], pilot[at].ravel()[span]), (power == 1).all()
            filter_groups(
                *images, covariance, white, *indices, sums[at], *aligned_zeros((3, WIDTH, WIDTH))
            )
        return span, sums, np.bincount(members.ravel(), minlength=sums.shape[1])

    removed, corners = np.zeros_like(noisy), np.zeros(noisy.shape[1:], np.float32)
    tasks = [tops[at : at + _ROWS_PER_TASK] for at in range(0, len(tops), _ROWS_PER_TASK)]
    for span, sums, uses in map_in_order(filter_rows, tasks, threads):
        removed.reshape(channels, -1)[:, span] += sums
        corners.ravel()[span] += uses
    return np.moveaxis(noisy - removed / _cover(corners), 0, 2)[:height, :width]


def _cover(corners: np.ndarray) -> np.ndarray:
    """How many patches lie over each pixel, given how many start at each."""
    for _ in range(2):
        spread = corners.copy()
        for step in range(1, PATCH_SIZE):
            spread[step:] += corners[:-step]
        corners = spread.T
    return np.maximum(corners, 1)
