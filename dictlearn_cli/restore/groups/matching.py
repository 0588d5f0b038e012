"""Block matching, as in BM3D (Dabov et al. 2007): the patches nearest to a reference by

distance = ‖candidate − reference‖² + ε ‖offset‖²
"""

import numpy as np

from dictlearn_cli.compute.compiled import kernel
from dictlearn_cli.compute.simd import LANES, item, load, splat, store

# The side of the searched square of positions; a power of two. It trades time against quality.
WINDOW = 32
_POSITIONS = np.arange(WINDOW**2, dtype=np.int32)
# ε, a round guess. It is small beside the noise, and makes the closest patches win in flat areas.
_NEARNESS = np.float32(1e-3)


def find_groups(
    guide: np.ndarray, size: int, top: int, lefts: np.ndarray, count: int
) -> np.ndarray:
    """The members (groups, count) for one row of references, as flat positions in `guide` (H, W).

    The reference is always among them. Both sides of `guide` are at least `WINDOW + size - 1`.
    """
    (height, width), steps = guide.shape, np.arange(WINDOW)
    rows = max(min(top - WINDOW // 2, height - size - WINDOW + 1), 0) + steps
    columns = np.clip(lefts - WINDOW // 2, 0, width - size - WINDOW + 1)[:, None] + steps
    down, across = (
        _NEARNESS * np.square(apart, dtype=np.float32)
        for apart in (rows - top, columns - lefts[:, None])
    )
    distances = (down[:, None] + across[:, None]).reshape(len(lefts), -1)
    corners = rows[0] * width + columns[:, 0]
    _add_distances(guide.ravel(), width, size, top * width + lefts, corners, distances)
    # Positive floats sort as their bits do. With its position in the last few, each distance
    # carries its own index, which is several times as quick as `argpartition`.
    keys = distances.view(np.int32)
    keys &= ~_POSITIONS[-1]
    keys |= _POSITIONS
    keys.partition(count - 1, axis=1)
    nearest = keys[:, :count] & _POSITIONS[-1]
    return corners[:, None] + (steps[:, None] * width + steps).ravel()[nearest]


@kernel
def _add_distances(
    guide: np.ndarray,
    width: int,
    size: int,
    references: np.ndarray,
    corners: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Squared distances to each reference: `LANES` columns and four rows at a time."""
    for group in range(len(references)):
        reference, corner = item(references, group), item(corners, group)
        for down in range(0, WINDOW, 4):
            for across in range(0, WINDOW, LANES):
                a = b = c = d = splat(0)
                for j in range(size):
                    # Each row that is loaded serves four candidates, one after the other.
                    at = corner + down * width + across + j
                    second, third = load(guide, at), load(guide, at + width)
                    fourth = load(guide, at + 2 * width)
                    for i in range(size):
                        first, second, third = second, third, fourth
                        fourth = load(guide, at + (i + 3) * width)
                        value = splat(item(guide, reference + i * width + j))
                        a += (first - value) * (first - value)
                        b += (second - value) * (second - value)
                        c += (third - value) * (third - value)
                        d += (fourth - value) * (fourth - value)
                totals = a, b, c, d
                for row in range(4):
                    place = group, (down + row) * WINDOW + across
                    store(distances, place, load(distances, place) + totals[row])
