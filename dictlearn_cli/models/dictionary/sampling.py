"""Stratified sampling of patches from many sources, given only the number of patches in each.

Every source gets its share of the sample in advance. It can then be read alone, on any thread or
machine, and never yields more than is kept.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dictlearn_cli.optimise.randomness import Purpose, generator


class Draw(NamedTuple):
    """`quota` patches out of those numbered from `first` to before `last` in one source."""

    source: int
    first: int
    last: int
    quota: int

    def numbers(self, seed: int) -> np.ndarray:
        """One at random from each of `quota` equal strata, so they are distinct and ascending."""
        width, rest = divmod(self.last - self.first, self.quota)
        runs = np.arange(self.quota + 1)
        edges = self.first + runs * width + runs * rest // self.quota
        random = generator(seed, Purpose.SAMPLING, self.source, self.first)
        return random.integers(edges[:-1], edges[1:])

    def split(self, parts: int) -> Iterator["Draw"]:
        """Smaller draws that together take as many patches, leaving out those that take none."""
        length = self.last - self.first
        for start, end in pairwise(length * part // parts for part in range(parts + 1)):
            if quota := self.quota * end // length - self.quota * start // length:
                yield Draw(self.source, self.first + start, self.first + end, quota)


def share_out(counts: Sequence[int], wanted: int) -> list[Draw]:
    """A draw per source, in proportion to its count, for `wanted` patches or else all there are."""
    total = sum(counts)
    wanted = min(wanted, total)
    quotas = pairwise(wanted * end // total for end in accumulate(counts, initial=0))
    return [Draw(at, 0, counts[at], end - start) for at, (start, end) in enumerate(quotas)]
