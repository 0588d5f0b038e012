"""Finding the stacks of an image, and splitting each into overlapping windows of planes."""

import math
from collections.abc import Mapping

import numpy as np

from dictlearn_cli.arrays.chunks import MAX_SAMPLES, Chunk

# These three were chosen by trial, and trade quality against time and memory.
# Planes in a window. In a still scene, the noise that is left falls with their number.
LENGTH = 24
# One plane in so many is shared with the next window.
_PLANES_PER_OVERLAP = 6
# Where time and depth are both used, a window has this many planes along the closer of the two.
_CLOSER_LENGTH = 8


def separate_stacks(sizes: Mapping[str, int]) -> np.ndarray:
    """The numbers of the planes as (stacks, outer, inner), given the lengths of their axes.

    A stack runs along T and Z, or else along the last unnamed axis, which tifffile calls I or Q.
    Any other axis, such as a series or a stage position, counts separate stacks.
    """
    long = [axis for axis, size in sizes.items() if size > 1]
    along = [axis for axis in long if axis in "TZ"] or [axis for axis in long if axis in "IQ"][-1:]
    numbers = np.arange(math.prod(sizes.values())).reshape([sizes[axis] for axis in long])
    numbers = np.moveaxis(numbers, [long.index(axis) for axis in along], range(-len(along), 0))
    return numbers.reshape(-1, *[1] * (2 - len(along)), *(sizes[axis] for axis in along))


def windows(stack: np.ndarray, samples: int, outer_is_closer: bool = False) -> list[Chunk]:
    """The windows of one of `separate_stacks`, with so many `samples` in a plane.

    Planes are taken in serpentine order, fastest along the axis on which they differ less. So each
    is a neighbour of the one before it, even in a window that spans both axes. Over all windows,
    the weights of a plane sum to one.
    """

    def affordable(numbers: np.ndarray, wanted: int) -> int:
        step = int(numbers[1] - numbers[0]) if len(numbers) > 1 else 1
        return max(min(wanted, MAX_SAMPLES // (samples * step)), 1)

    length, blocks = affordable(stack[0], LENGTH), [(stack, np.ones(stack.shape))]
    if outer_is_closer:
        rows = affordable(stack[:, 0], max(_CLOSER_LENGTH, LENGTH // stack.shape[1]))
        blocks = [
            (stack[span].T, np.tile(weights, (stack.shape[1], 1)))
            for span, weights in _overlapping_spans(len(stack), rows)
        ]
    chunks = []
    for block in blocks:
        numbers, weights = map(_serpentine, block)
        for span, fade in _overlapping_spans(len(numbers), length):
            chunks.append(Chunk(numbers[span].tolist(), weights=(weights[span] * fade).tolist()))
    return chunks


def _overlapping_spans(count: int, length: int) -> list[tuple[slice, np.ndarray]]:
    """The fewest spans of about equal length that cover `count` planes, with linear cross-fades."""
    overlap = length // _PLANES_PER_OVERLAP
    runs = max(-(-(count - overlap) // (length - overlap)), 1)
    rise, spans = np.arange(1, overlap + 1) / (overlap + 1), []
    for run in range(runs):
        start, end = ((count - overlap) * number // runs for number in (run, run + 1))
        weights = np.ones(end + overlap - start)
        if run > 0:
            weights[:overlap] *= rise
        if run < runs - 1:
            weights[end - start :] *= rise[::-1]
        spans.append((slice(start, end + overlap), weights))
    return spans


def _serpentine(rows: np.ndarray) -> np.ndarray:
    """The rows joined end to end, with every second one reversed."""
    return np.concatenate([row[:: -1 if number % 2 else 1] for number, row in enumerate(rows)])
