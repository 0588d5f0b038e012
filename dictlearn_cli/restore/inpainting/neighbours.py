"""Improving a plane's fill by what the planes beside it show of its gaps.

Each neighbour is brought onto the plane by optical flow. Around a gap, the two then differ by some
variance V. Inside it, the neighbour and the fill differ by V and by the fill's own error U, so both
are known, and each has a say of one over its variance. Where the scene changes or is noisy, V is
all there is, and the fill stays.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from dictlearn_cli.arrays.tiles import SIDE
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.inpainting.surroundings import Scale, boxes_around
from dictlearn_cli.restore.smooth_fill import smooth_fill
from dictlearn_cli.restore.stacks.motion import Link, links

# Each step of the flow (Lucas and Kanade 1981): the blur of the planes, and the side of the window.
_FLOW_STEPS = (2.0, 33), (2.0, 21), (1.0, 15), (0.6, 11), (0.6, 9)
# The squared slope, in ranges a pixel, below which a window says little about motion.
_LEAST_SLOPE = 3e-5
# The side of the windows in which variances are measured.
_WINDOW = 9
# In ranges. No two planes are taken to agree better than this.
_LEAST_ERROR = 1e-3
# V is measured in few pixels, so the fill is taken to err only by what exceeds this many times V.
_CAUTION = 2
# The variance of two planes' difference, over that of unrelated ones, that counts as unrelated.
_MOST_UNLIKE = 0.5


class Plane(NamedTuple):
    """Both are (H, W, C)."""

    values: np.ndarray
    unknown: np.ndarray


def improve(filled: np.ndarray, missing: np.ndarray, own: Plane, others: Sequence[Plane]) -> None:
    """Change the `missing` values of `filled`, the floats of `own`, in place."""
    scales = _scales(own)
    related = [
        (other, np.rint(link.shift), link.shift - np.rint(link.shift))
        for other in others
        if (link := link_between(own, other)).related
    ]
    for outer, inner, core in boxes_around(missing) if related else ():
        box = Plane(filled[outer], own.unknown[outer] & ~missing[outer])
        plane, gaps = _scaled(box, scales), own.unknown[outer]
        if gaps.all(axis=(0, 1)).any():
            continue
        cuts = [(_cut(other, outer, shift), rest) for other, shift, rest in related]
        opinions = [
            _opinion(plane, gaps, _scaled(cut, scales), cut.unknown, rest)
            for cut, rest in cuts
            if (missing[outer] & ~cut.unknown).any()
        ]
        if opinions := [opinion for opinion in opinions if opinion]:
            change = _agreed_change(opinions, missing[outer])[core]
            change = change * [2 * scale.half_span for scale in scales]
            np.add(filled[inner], change, out=filled[inner], where=missing[inner], casting="unsafe")


def link_between(first: Plane, second: Plane) -> Link:
    """Whether they show one scene, and how far it moved, judged where both are known."""
    top, left = (max(side - SIDE, 0) // 2 for side in first.values.shape[:2])
    middle, scales = np.s_[top : top + SIDE, left : left + SIDE], _scales(first)
    pair = [Plane(values[middle], unknown[middle]) for values, unknown in (first, second)]
    if min(first.values.shape[:2]) < BLOCK or any(unknown.all() for _, unknown in pair):
        return Link(np.zeros(2), related=False)
    greys = np.stack([_scaled(plane, scales).mean(axis=2) for plane in pair])
    finest = np.abs(np.diff(np.diff(greys[0], 2, axis=0), 2, axis=1)) / 6
    noise = max(float(np.median(finest)) / 0.6745, 10 * _LEAST_ERROR)
    link = links(greys / noise, np.ones(BLOCK**2))[0]
    # In a small picture, some shift makes the details of any two agree. The tones must agree too.
    other = Plane(greys[1, ..., None], np.atleast_3d(pair[1].unknown.all(axis=2)))
    moved = _cut(other, np.s_[..., : len(greys[0]), : greys.shape[2]], np.rint(link.shift))
    both = ~(pair[0].unknown.all(axis=2) | moved.unknown[..., 0])
    ours, theirs = greys[0][both], moved.values[both, 0]
    alike = both.any() and np.var(ours - theirs) < _MOST_UNLIKE * (np.var(ours) + np.var(theirs))
    return Link(link.shift, link.related and bool(alike))


def between(first: Plane, second: Plane, share: float) -> Plane | None:
    """The plane that lies a `share` of the way from one to the other, if they are related."""
    if not (link := link_between(first, second)).related:
        return None
    whole = np.s_[..., : len(first.values), : first.values.shape[1]]
    back = np.rint(-share * link.shift)
    pair = _cut(first, whole, back), _cut(second, whole, back + np.rint(link.shift))
    says = [(1 - share) * ~pair[0].unknown, share * ~pair[1].unknown]
    total = sum(
        say * np.where(unknown, 0, values)
        for say, (values, unknown) in zip(says, pair, strict=True)
    )
    unknown = says[0] + says[1] == 0
    return Plane(total / (says[0] + says[1] + unknown), unknown)


class _Opinion(NamedTuple):
    """What one neighbour says of a box. All are (H, W, C)."""

    change: np.ndarray  # to the fill, times `seen`
    seen: np.ndarray  # from 0 to 1: how far the neighbour knows each value
    variance: np.ndarray  # of its error


def _opinion(
    plane: np.ndarray, gaps: np.ndarray, other: np.ndarray, unknown: np.ndarray, shift: np.ndarray
) -> _Opinion | None:
    flow = _flow(plane, gaps, other, unknown, shift)
    # Compared on the neighbour's own pixels, so that none of its gaps is interpolated.
    surplus = _warped(np.where(unknown, 0, other - _warped(plane, -flow, 3)), flow, 3)
    seen = _warped((~unknown).astype(np.float32), flow, 1, "grid-constant")
    unchecked = gaps | (seen < 0.5)
    if unchecked.all(axis=(0, 1)).any():
        return None
    errors, checked = surplus / np.maximum(seen, 0.5), ~unchecked
    # The difference in lighting carries on into the gaps; the rest of it is error.
    variance = _local_mean((errors - _local_mean(errors, checked)) ** 2, checked)
    lighting = smooth_fill(_local_mean(errors, checked, 3), unchecked)
    return _Opinion(surplus - seen * lighting, seen, variance + _LEAST_ERROR**2)


def _agreed_change(opinions: list[_Opinion], missing: np.ndarray) -> np.ndarray:
    changes, seen, variances = map(np.stack, zip(*opinions, strict=True))
    seen *= missing
    changes = np.where(seen > 0, changes, 0)
    # What one neighbour alone shows in a gap happened in that plane, and not in this one.
    mean = np.sum(changes / variances, axis=0) / (np.sum(seen / variances, axis=0) + 1)
    says = seen / (variances + _box((changes - seen * mean) ** 2, 5))
    changes = changes / np.maximum(seen, 1e-3)
    total, weights = says.sum(axis=0), says * seen
    excess = _box(np.sum(weights * (changes**2 - _CAUTION * variances), axis=0), _WINDOW)
    fill_variance = np.maximum(excess, 0) / (_box(weights.sum(axis=0), _WINDOW) + 1)
    return fill_variance * np.sum(says * changes, axis=0) / (1 + fill_variance * total)


def _flow(
    plane: np.ndarray, gaps: np.ndarray, other: np.ndarray, unknown: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """(2, H, W): how far from each pixel of `plane` the same thing is in `other`."""
    flow = np.full((*plane.shape[:2], 2), shift, np.float32).transpose(2, 0, 1)
    # A small gap is filled well enough to follow, and a wide one is not.
    trust, its_trust = (_box((~one).mean(axis=2, keepdims=True), 5) ** 2 for one in (gaps, unknown))
    for blur, side in _FLOW_STEPS:
        first, second = (
            ndimage.gaussian_filter(one.mean(axis=2, keepdims=True), (blur, blur, 0))
            for one in (plane, other)
        )
        second, weights = _warped(second, flow, 1), trust * _warped(its_trust, flow, 1)
        down, across = np.gradient((first + second) / 2, axis=(0, 1))
        error = first - second
        error -= _box(weights * error, side) / (_box(weights, side) + 1e-6)
        products = [down * down, down * across, across * across, down * error, across * error]
        yy, xy, xx, ye, xe = (_box(_box(weights * one, side), side)[..., 0] for one in products)
        yy, xx = yy + _LEAST_SLOPE, xx + _LEAST_SLOPE
        step = np.stack([xx * ye - xy * xe, yy * xe - xy * ye])
        flow = flow + (step / np.maximum(yy * xx - xy**2, _LEAST_SLOPE**2)).clip(-blur, blur)
    return flow


def _warped(image: np.ndarray, flow: np.ndarray, order: int, mode: str = "nearest") -> np.ndarray:
    places = np.indices(image.shape[:2], np.float32) + flow
    channels = np.moveaxis(image, 2, 0)
    return np.dstack([ndimage.map_coordinates(one, places, None, order, mode) for one in channels])


def _box(image: np.ndarray, side: int) -> np.ndarray:
    return ndimage.uniform_filter(image, side, axes=(-3, -2))


def _local_mean(image: np.ndarray, known: np.ndarray, side: int = _WINDOW) -> np.ndarray:
    """Of the `known` values; where a window has none, it carries on from those that have."""
    shares = _box(known.astype(np.float32), side)
    empty = shares < 0.5 / side**2
    return smooth_fill(_box(image * known, side) / np.where(empty, 1, shares), empty)


def _scales(plane: Plane) -> list[Scale]:
    channels = zip(*(np.moveaxis(array, 2, 0) for array in plane), strict=True)
    return [Scale.of(values, unknown) for values, unknown in channels]


def _scaled(plane: Plane, scales: list[Scale]) -> np.ndarray:
    """In those units, with its unknown values blended from their surroundings."""
    values = np.where(plane.unknown, 0, plane.values)
    scaled = np.dstack([scale.apply(values[..., at]) for at, scale in enumerate(scales)])
    return smooth_fill(scaled, plane.unknown & ~plane.unknown.all(axis=(0, 1)))


def _cut(plane: Plane, box: tuple[Any, ...], shift: np.ndarray) -> Plane:
    """A box of a plane, moved by whole pixels. What lies outside the plane is unknown."""
    rows, columns = (np.r_[span] + int(by) for span, by in zip(box[1:3], shift, strict=True))
    at = np.ix_(rows.clip(0, len(plane.values) - 1), columns.clip(0, plane.values.shape[1] - 1))
    outside = (at[0] != rows[:, None]) | (at[1] != columns)
    return Plane(plane.values[at], plane.unknown[at] | outside[..., None])
