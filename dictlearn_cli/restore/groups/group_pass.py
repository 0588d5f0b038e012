"""The group pass: filter every group of similar patches, and average all their estimates."""

import numpy as np

from dictlearn_cli.arrays.patches import PatchGrid
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.compute.simd import aligned_zeros
from dictlearn_cli.noise.spectrum import patch_covariance
from dictlearn_cli.restore.groups.matching import WINDOW, find_groups
from dictlearn_cli.restore.groups.wiener import WIDTH, filter_groups

PATCH_SIZE = 7
STRIDE = 4
GROUP_SIZE = 48
_ROWS_PER_TASK = 6


def group_pass(
    noisy: np.ndarray, first: np.ndarray, powers: np.ndarray, threads: int
) -> np.ndarray:
    """A second estimate of `noisy` (H, W, C), guided by `first`.

    `powers` (C, 64) is the spectrum of the noise, which is about one at low frequencies. The first
    channel chooses the groups for all.
    """
    height, width, channels = noisy.shape
    smallest = WINDOW + PATCH_SIZE - 1
    grow = ((0, 0), (0, max(smallest - height, 0)), (0, max(smallest - width, 0)))
    noisy, first = (
        np.ascontiguousarray(np.pad(np.moveaxis(image, 2, 0), grow, "symmetric"), np.float32)
        for image in (noisy, first)
    )
    tops, lefts = PatchGrid(noisy.shape[1:], (PATCH_SIZE, PATCH_SIZE), STRIDE).starts
    pitch = noisy.shape[2]
    offsets = (np.arange(PATCH_SIZE)[:, None] * pitch + np.arange(PATCH_SIZE)).ravel()
    covariances = aligned_zeros((channels, WIDTH, WIDTH))
    covariances[:, : len(offsets), : len(offsets)] = patch_covariance(powers, PATCH_SIZE)

    def filter_rows(rows: np.ndarray) -> tuple[slice, np.ndarray, np.ndarray]:
        members = np.vstack([find_groups(first[0], PATCH_SIZE, t, lefts, GROUP_SIZE) for t in rows])
        span = slice(members.min(), members.max() + offsets[-1] + 1)
        members -= span.start
        sums = np.zeros((channels, span.stop - span.start), np.float32)
        places = offsets.astype(np.uint64), members.view(np.uint64)
        for at, (covariance, power) in enumerate(zip(covariances, powers, strict=True)):
            images, white = (noisy[at].ravel()[span], first[at].ravel()[span]), (power == 1).all()
            filter_groups(
                *images, covariance, white, *places, sums[at], *aligned_zeros((3, WIDTH, WIDTH))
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
