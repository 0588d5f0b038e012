"""Multiscale iterations: on a smaller copy of the image, a patch covers more and costs less.

    down:  coarse = H fine
    up:    fine = fine + Hᵀ (coarse after its iterations − coarse before them)

This is the coarse-grid correction of multigrid methods. H is the orthonormal Haar low-pass (the sum
of 2×2 pixels, over 2), so white noise stays white and keeps its level. The evidence goes down and
up in the same way, as the mean of 2×2 positions.
"""

import numpy as np

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.models.tuned.lattice import merge_phases, split_phases

# Pooling is this times the sum of four values: the mean going forward, the sum for gradients.
FORWARD, ADJOINT = np.float32(0.25), np.float32(1)


class Scales:
    """The image's `phases` and the `evidence` at the current scale, and the finer ones."""

    def __init__(
        self, image: Array, planes: int, evidence: Array, pooling: np.float32 = FORWARD
    ) -> None:
        """The `planes` after the image's channels are the hidden ones."""
        _, self.width, self.channels = image.shape
        visible, xp = split_phases(image), namespace_of(image)
        self.phases = xp.zeros((4 * planes, visible.shape[1]), image.dtype)
        self.phases[: len(visible)] = visible
        self.evidence, self.pooling = evidence, pooling
        self.finer: list[tuple[Array, Array, Array]] = []

    def move_to(self, scale: int) -> None:
        while len(self.finer) < scale:
            self.width //= 2
            small = self.phases.reshape(len(self.phases) // 4, 4, -1, self.width).sum(axis=1) / 2
            self.finer.append((self.phases, small, self.evidence))
            self.phases, self.evidence = split_phases(small.transpose(1, 2, 0)), self.pooled()
        while len(self.finer) > scale:
            phases, small, evidence = self.finer.pop()
            change = (merge_phases(self.phases, self.width).transpose(2, 0, 1) - small) / 2
            by_channel = phases.reshape(len(small), 4, -1) + change.reshape(len(small), 1, -1)
            self.phases, self.evidence = by_channel.reshape(phases.shape), self.lifted(evidence)
            self.width *= 2

    def image(self) -> Array:
        self.move_to(0)
        return merge_phases(self.phases[: 4 * self.channels], self.width)

    def pooled(self) -> Array:
        """The evidence for the next coarser scale."""
        return self.pooling * block_sums(self.evidence, self.width)

    def lifted(self, fine: Array) -> Array:
        """The `fine` evidence, moved block by block so that pooling it gives the current one."""
        change = (self.evidence / self.pooling - block_sums(fine, self.width)) / 4
        wide = namespace_of(fine).repeat(change, 2, axis=1).reshape(len(fine), -1, 1, self.width)
        return (fine.reshape(len(fine), -1, 2, self.width) + wide).reshape(fine.shape)


def descriptors_by_scale(descriptors: Array, width: int, coarsest: int) -> list[Array]:
    """From one column for all patches, or one for each patch of an image of this `width`."""
    by_scale, shared = [descriptors], descriptors.shape[1] == 1
    for scale in range(1, coarsest + 1):
        by_scale.append(descriptors if shared else block_sums(by_scale[-1], width >> scale) / 4)
    return by_scale


def block_sums(values: Array, width: int) -> Array:
    """Sums over blocks of 2×2, where each row of `values` is a flattened plane of this `width`."""
    rows = values.reshape(len(values), -1, 2, width)
    pairs = (rows[:, :, 0] + rows[:, :, 1]).reshape(len(values), -1)
    return pairs[:, 0::2] + pairs[:, 1::2]
