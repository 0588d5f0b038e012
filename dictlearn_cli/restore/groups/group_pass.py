"""One pass of NL-Bayes (Lebrun, Buades and Morel 2013) over a picture.

Similar patches are grouped (`matching.py`), each group is Wiener-filtered (`wiener.py`), and every
pixel becomes the mean of all its estimates.
"""

import numpy as np

from dictlearn_cli.arrays.patches import PatchGrid
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.noise.spectrum import patch_covariance
from dictlearn_cli.restore.groups.matching import WINDOW, find_groups
from dictlearn_cli.restore.groups.wiener import LENGTH, PATCH_SIZE, SLACK, filter_groups

# Empirical: a smaller stride between references, or larger groups, take more time.
STRIDE, GROUP_SIZE = 4, 48
# Rows of references for each call on a thread. It fixes the order in which sums are taken.
_ROWS_PER_TASK = 6


def group_pass(
    noisy: np.ndarray,
    pilot: np.ndarray,
    powers: np.ndarray,
    threads: int,
    wanted: np.ndarray | None = None,
) -> np.ndarray:
    """A second estimate of `noisy` (H, W, C), guided by `pilot`.

    `powers` (C, 64) is the spectrum of the noise, which is about one at low frequencies. The first
    channel chooses the groups for all. Only references whose middle is `wanted` (H, W, C) get a
    group, and a pixel that is in no group keeps the pilot's value.
    """
    height, width, channels = noisy.shape
    smallest = WINDOW + PATCH_SIZE - 1
    grow = ((0, 0), (0, max(smallest - height, 0)), (0, max(smallest - width, 0)))
    noisy, pilot, wanted = (
        np.pad(np.moveaxis(image, 2, 0), grow, "symmetric")
        for image in (noisy, pilot, np.ones(noisy.shape, bool) if wanted is None else wanted)
    )
    noisy, pilot = (np.ascontiguousarray(image, np.float32) for image in (noisy, pilot))
    tops, lefts = PatchGrid(noisy.shape[1:], (PATCH_SIZE, PATCH_SIZE), STRIDE).starts
    pitch, middle = noisy.shape[2], PATCH_SIZE // 2
    covariances = patch_covariance(powers, PATCH_SIZE)[:, :LENGTH, :LENGTH]

    def filter_rows(rows: np.ndarray) -> tuple[slice, np.ndarray, np.ndarray]:
        chosen = wanted[:, rows[:, None] + middle, lefts + middle]
        is_needed = np.asarray(chosen.any(axis=0))
        members = np.vstack(
            [
                find_groups(pilot[0], PATCH_SIZE, top, lefts[of_row], GROUP_SIZE)
                for top, of_row in zip(rows, is_needed, strict=True)
                if of_row.any()
            ]
        )
        span = slice(members.min(), members.max() + (PATCH_SIZE - 1) * pitch + PATCH_SIZE)
        sums, uses = np.zeros((2, channels, span.stop - span.start), np.float32)
        for at, covariance in enumerate(covariances):
            own = members[chosen[at][is_needed]] - span.start
            band, guide = (np.pad(image[at].ravel()[span], (0, SLACK)) for image in (noisy, pilot))
            sums[at] = filter_groups(band, guide, covariance, own, pitch)[:-SLACK]
            uses[at] = np.bincount(own.ravel(), minlength=uses.shape[1])
        return span, sums, uses

    removed, corners = np.zeros_like(noisy), np.zeros_like(noisy)
    tops = tops[wanted[:, tops[:, None] + middle, lefts + middle].any(axis=(0, 2))]
    tasks = [tops[at : at + _ROWS_PER_TASK] for at in range(0, len(tops), _ROWS_PER_TASK)]
    for span, sums, uses in map_in_order(filter_rows, tasks, threads):
        removed.reshape(channels, -1)[:, span] += sums
        corners.reshape(channels, -1)[:, span] += uses
    cover = _cover(corners)
    estimate = np.where(cover > 0, noisy - removed / np.maximum(cover, 1), pilot)
    return np.moveaxis(estimate, 0, 2)[:height, :width]


def _cover(corners: np.ndarray) -> np.ndarray:
    """How many patches lie over each pixel of (C, H, W), given how many start at each."""
    cover, last = corners, PATCH_SIZE - 1
    for _ in range(2):
        spread = cover.copy(order="K")
        for step in range(1, PATCH_SIZE):
            spread[:, step:] += cover[:, :-step]
        cover = spread.swapaxes(1, 2)
    cover[:, last:, last:] -= corners[:, :-last, :-last]  # A patch lacks its last pixel.
    return cover
