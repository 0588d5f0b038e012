"""Cutting a stack into overlapping windows of planes, and fading their results into each other.

Planes are numbered as they lie in the file or the array: by the axes that count them, in order.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

# Planes in a window. Of a still scene, the noise that is left falls with their number.
LENGTH = 24
# One plane in so many is shared with the next window.
_PLANES_PER_OVERLAP = 6
# Windows are shortened so that no more samples than this wait in memory to be written.
MOST_SAMPLES = 2**26
# Where time and depth are both used, a window has this many planes along the closer of the two.
_CLOSER_LENGTH = 8


class Window(NamedTuple):
    planes: list[int]  # each is a neighbour of the one before it
    weights: list[float]  # over all windows, those of a plane sum to one


def separate_stacks(sizes: Mapping[str, int]) -> np.ndarray:
    """The numbers of the planes as (stacks, outer, inner), for the lengths of their axes.

    A stack runs along T and Z, or else along the last axis that has no name, which tifffile calls
    I or Q. Any other axis, such as a series or a stage position, counts separate stacks.
    """
    long = [axis for axis, size in sizes.items() if size > 1]
    along = [axis for axis in long if axis in "TZ"] or [axis for axis in long if axis in "IQ"][-1:]
    numbers = np.arange(math.prod(sizes.values())).reshape([sizes[axis] for axis in long])
    numbers = np.moveaxis(numbers, [long.index(axis) for axis in along], range(-len(along), 0))
    return numbers.reshape(-1, *[1] * (2 - len(along)), *(sizes[axis] for axis in along))


def windows(stack: np.ndarray, samples: int, outer_is_closer: bool = False) -> list[Window]:
    """For one of `separate_stacks`, with so many `samples` in a plane.

    Planes are threaded to and fro along the axis on which they differ less, so that a window that
    spans both axes is one chain of neighbours all the same.
    """

    def longest(numbers: np.ndarray, wanted: int) -> int:
        step = int(numbers[1] - numbers[0]) if len(numbers) > 1 else 1
        return max(min(wanted, MOST_SAMPLES // (samples * step)), 1)

    length, blocks = longest(stack[0], LENGTH), [(stack, np.ones(stack.shape))]
    if outer_is_closer:
        rows = longest(stack[:, 0], max(_CLOSER_LENGTH, LENGTH // stack.shape[1]))
        blocks = [
            (stack[span].T, np.tile(weights, (stack.shape[1], 1)))
            for span, weights in _spans(len(stack), rows)
        ]
    found = []
    for block in blocks:
        chain, weights = map(_to_and_fro, block)
        for span, fade in _spans(len(chain), length):
            found.append(Window(chain[span].tolist(), (weights[span] * fade).tolist()))
    return found


def cross_fade(
    every: Sequence[Window], results: Iterable[np.ndarray]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each plane with its number, in order, from one result (N, ...) for each window.

    A value on which its windows agree comes out exactly, as one that was left alone must.
    """
    due = Counter(plane for window in every for plane in window.planes)
    order, results = sorted(due, reverse=True), iter(results)
    waiting: dict[int, tuple[np.ndarray, float]] = {}
    for window in every:
        for number, weight, plane in zip(*window, next(results), strict=True):
            mean, total = waiting.get(number, (plane, 0.0))
            if total:
                step = np.subtract(plane, mean, out=np.zeros_like(mean), where=np.isfinite(mean))
                mean += weight / (total + weight) * step
            elif len(window.planes) > 1:
                mean = plane.copy()  # A view would keep the whole result in memory.
            waiting[number] = mean, total + weight
            due[number] -= 1
        del plane  # It holds the whole result, while the next is computed.
        while order and not due[order[-1]]:
            yield order[-1], waiting.pop(order.pop())[0]


def _spans(count: int, length: int) -> list[tuple[slice, np.ndarray]]:
    """The fewest runs of about equal length that cover `count` places, each with its weights."""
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


def _to_and_fro(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([row[:: -1 if number % 2 else 1] for number, row in enumerate(rows)])
