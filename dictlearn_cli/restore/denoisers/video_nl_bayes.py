"""Refining the estimate of a scene in groups of similar patches that span space and time.

An estimate p is the pilot of video NL-Bayes (Arias and Morel 2018), which gives an estimate
g; `restore/stacks/ridge.py` has the filter. A group sees fewer planes than p does, so g is better
only where detail moves:

    x̂ = p + s (g − p),    s = a / (a + 0.001)

a is the local variance of p within a plane, times that of its change from plane to plane.
"""

import numpy as np

from dictlearn_cli.models.prior import Effort
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.stacks.cells import by_pixel, cell_means, local_means
from dictlearn_cli.restore.stacks.groups import Grouping, group_pass

# All these constants are empirical. Larger groups and a longer reach trade time for quality.
_PAIRS = Grouping(depth=2, height=8, size=64, reach=5, coded=True, strength=1.6)
# The passes that are averaged in g. Flat patches suit motion, and deep ones suit volumes. At `best`
# their pilot is first refined by `_PAIRS`, and using both filters gains about 0.1 dB.
_PASSES = {
    "fast": [_PAIRS._replace(size=32, reach=3)],
    "best": [
        Grouping(depth=1, height=8, size=64, reach=5, coded=False, strength=0.5),
        Grouping(depth=4, height=4, size=64, reach=3, coded=True, strength=1.0),
    ],
}
# The a at which s is a half, with unit noise; and the planes over which a's factors are averaged.
_EQUAL_SHARES, _SPAN = 0.001, 5
# To save time, no group is formed where s is lower.
_MIN_SHARE = 0.1


def refine(
    pilot: np.ndarray, noisy: np.ndarray, noise: Noise, path: np.ndarray, effort: Effort
) -> None:
    """Change `pilot` (C, N, H, W) in place. The search follows the scene's `path` (N, 2)."""
    share, variances = _share(pilot[0]), noise.relative_powers.mean(axis=1)
    offsets, wanted = np.rint(path).astype(int), share > _MIN_SHARE

    def filtered(guide: np.ndarray, grouping: Grouping) -> np.ndarray:
        return group_pass(noisy, guide, variances, offsets, grouping, effort.threads, wanted)

    guide = filtered(pilot, _PAIRS) if effort.quality == "best" else pilot
    passes = _PASSES[effort.quality]
    for number, grouping in enumerate(passes):
        refined = filtered(guide, grouping)
        refined *= by_pixel(share / len(passes), pilot.shape)
        if number == 0:  # Only now, since the pilot may have been the guide.
            pilot *= by_pixel(1 - share, pilot.shape)
        pilot += refined
        del refined  # before the next is made


def _share(pilot: np.ndarray) -> np.ndarray:
    """s, for each cell of a pilot (N, H, W)."""
    cells = cell_means(pilot)
    detail = cell_means(np.square(pilot - by_pixel(cells, pilot.shape)))
    detail += (cells - local_means(cells)) ** 2
    steps = np.gradient(pilot, axis=0)
    change = cell_means(np.square(steps, out=steps))
    activity = (local_means(detail, _SPAN) * local_means(change, _SPAN)).clip(0)
    return activity / (activity + _EQUAL_SHARES)
