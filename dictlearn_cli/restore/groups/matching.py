"""Finding, for each reference patch, the patches near it that resemble it most."""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import LANES, lane_numbers, load, select, splat, store, sum_lanes

# The search covers this many positions each way; a multiple of 16.
WINDOW = 32
# Added per squared pixel of distance. In a flat area it is what makes the nearest patches win.
_NEARNESS = np.float32(1e-3)


@kernel
def find_groups(
    guide: np.ndarray, size: int, tops: np.ndarray, lefts: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Groups for the references at `tops` × `lefts`, judged in `guide` (C, H, W).

    Returns their members (groups, most) as flat positions, and how many each has. The reference is
    always among them. Both sides of `guide` are at least `WINDOW + size - 1`.
    """
    height, width = guide.shape[1:]
    members = np.zeros((len(tops) * len(lefts), most), np.int32)
    counts = np.zeros(len(members), np.int32)
    distances = np.empty(WINDOW * WINDOW, np.float32)
    for group in range(len(members)):
        top, left = tops[group // len(lefts)], lefts[group % len(lefts)]
        first_row = max(min(top - WINDOW // 2, height - size - WINDOW + 1), 0)
        first_column = max(min(left - WINDOW // 2, width - size - WINDOW + 1), 0)
        _measure(guide, size, top, left, first_row, first_column, distances)
        limit, count = _limit(distances, most), 0
        for at in range(len(distances)):
            if distances[at] <= limit and count < most:
                row, column = first_row + at // WINDOW, first_column + at % WINDOW
                members[group, count] = row * width + column
                count += 1
        counts[group] = count
    return members, counts


@loop
def _measure(
    guide: Any, size: int, top: int, left: int, first_row: int, first_column: int, distances: Any
) -> None:
    """Squared distances to the reference: `LANES` columns and four rows of the window at a time."""
    for down in range(0, WINDOW, 4):
        for across in range(0, WINDOW, LANES):
            row, column = first_row + down, first_column + across
            a = b = c = d = splat(0)
            for channel in range(len(guide)):
                for j in range(size):
                    # Each row that is loaded serves four candidates, one after the other.
                    second = load(guide, (channel, row, column + j))
                    third = load(guide, (channel, row + 1, column + j))
                    fourth = load(guide, (channel, row + 2, column + j))
                    for i in range(size):
                        first, second, third = second, third, fourth
                        fourth = load(guide, (channel, row + i + 3, column + j))
                        value = guide[channel, np.uint64(top + i), np.uint64(left + j)]
                        a += (first - value) * (first - value)
                        b += (second - value) * (second - value)
                        c += (third - value) * (third - value)
                        d += (fourth - value) * (fourth - value)
            aside = lane_numbers() + (column - left)
            for number, total in enumerate((a, b, c, d)):
                apart = aside * aside + (row + number - top) ** 2
                store(distances, (down + number) * WINDOW + across, total + _NEARNESS * apart)


@loop
def _limit(distances: Any, most: int) -> np.float32:
    """The largest distance that admits no more than `most` patches, by geometric bisection."""
    low, high = float(_NEARNESS) / 2, 1e12
    for _ in range(16):
        middle, admitted = np.sqrt(low * high), splat(0)
        for start in range(0, len(distances), LANES):
            admitted += select(load(distances, start) <= middle, 1, 0)
        count = sum_lanes(admitted)
        if count == most:
            return np.float32(middle)
        low, high = (middle, high) if count < most else (low, middle)
    return np.float32(low)
