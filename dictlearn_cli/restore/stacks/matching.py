"""Block matching across planes, as in BM4D (Maggioni et al. 2013): the nearest patches by

distance = ‖candidate − reference‖² + ε ‖offset‖²
"""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import (
    LANES,
    item,
    lane_numbers,
    load,
    select,
    splat,
    store,
    sum_lanes,
)

# Every patch is this wide, so that a row of it is at most one vector.
WIDTH = 8
# The positions that are searched in each plane: few, since the search follows the scene.
ROWS, COLUMNS = 12, 16
# ε, a round guess. It is small beside the noise, and makes the closest patches win in flat areas.
_NEARNESS = np.float32(0.01)


@kernel
def find_groups(
    guide: np.ndarray,
    path: np.ndarray,
    references: np.ndarray,
    depth: int,
    height: int,
    reach: int,
    size: int,
) -> np.ndarray:
    """The corners (groups, size, 3) of the patches nearest to `references` (groups, 3).

    Patches are `depth` × `height` × `WIDTH`, and are compared in `guide` (N, H, W). The search
    covers `reach` planes each way, and follows `path` (N, 2), the scene's offset in each plane.
    """
    starts = len(guide) - depth + 1
    planes = min(2 * reach + 1, starts)
    last_top, last_left = guide.shape[1] - height - ROWS + 1, guide.shape[2] - WIDTH - COLUMNS + 1
    members = np.empty((len(references), size, 3), np.int32)
    distances = np.empty(planes * ROWS * COLUMNS, np.float32)
    corners = np.empty((planes, 3), np.int64)
    for group in range(len(references)):
        plane, top, left = references[group]
        first = max(min(plane - reach, starts - planes), 0)
        for at in range(planes):
            other = first + at
            row, column = (
                top + path[other, 0] - path[plane, 0],
                left + path[other, 1] - path[plane, 1],
            )
            corners[at, 0] = other
            corners[at, 1] = max(min(row - ROWS // 2, last_top), 0)
            corners[at, 2] = max(min(column - COLUMNS // 2, last_left), 0)
            found = distances[at * ROWS * COLUMNS :]
            _measure(guide, depth, height, references[group], corners[at], (row, column), found)
        # The reference comes first whatever ties with it, so that every pixel gets an estimate.
        members[group] = references[group]
        limit, count = _limit(distances, size), 1
        for at in range(len(distances)):
            if 0 < distances[at] <= limit and count < size:
                corner = corners[at // (ROWS * COLUMNS)]
                members[group, count, 0] = corner[0]
                members[group, count, 1] = corner[1] + at // COLUMNS % ROWS
                members[group, count, 2] = corner[2] + at % COLUMNS
                count += 1
    return members


@loop
def _measure(
    guide: Any, depth: int, height: int, reference: Any, corner: Any, centre: Any, distances: Any
) -> None:
    """Squared distances to the reference: `LANES` columns and four rows of positions at a time."""
    plane, top, left = reference[0], reference[1], reference[2]
    for down in range(0, ROWS, 4):
        for across in range(0, COLUMNS, LANES):
            row, column = corner[1] + down, corner[2] + across
            a = b = c = d = splat(0)
            for layer in range(depth):
                other = corner[0] + layer
                for j in range(WIDTH):
                    # Each row that is loaded serves four candidates, one after the other.
                    second = load(guide, (other, row, column + j))
                    third = load(guide, (other, row + 1, column + j))
                    fourth = load(guide, (other, row + 2, column + j))
                    for i in range(height):
                        first, second, third = second, third, fourth
                        fourth = load(guide, (other, row + i + 3, column + j))
                        value = item(guide, (plane + layer, top + i, left + j))
                        a += (first - value) * (first - value)
                        b += (second - value) * (second - value)
                        c += (third - value) * (third - value)
                        d += (fourth - value) * (fourth - value)
            aside = lane_numbers() + (column - centre[1])
            for number, total in enumerate((a, b, c, d)):
                apart = aside * aside + (row + number - centre[0]) ** 2 + (corner[0] - plane) ** 2
                store(distances, (down + number) * COLUMNS + across, total + _NEARNESS * apart)


@loop
def _limit(distances: Any, size: int) -> np.float32:
    """The least distance that admits `size` patches, by geometric bisection."""
    low, high = float(_NEARNESS) / 2, 1e18
    for _ in range(18):
        middle, admitted = np.sqrt(low * high), splat(0)
        for start in range(0, len(distances), LANES):
            admitted += select(load(distances, start) <= middle, 1, 0)
        count = sum_lanes(admitted)
        if count == size:
            return np.float32(middle)
        low, high = (middle, high) if count < size else (low, middle)
    return np.float32(high)
