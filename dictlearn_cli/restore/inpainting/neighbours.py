"""Improving a plane's fill from the planes beside it, by inverse-variance weighting.

    result = (fill / U + Σ neighbourᵢ / Vᵢ) / (1 / U + Σ 1 / Vᵢ)

Each neighbour is first warped onto the plane by optical flow. Its error variance V is measured
around the gap, where both planes are known. Inside the gap, it differs from the fill by V + U,
which gives the fill's own error variance U. Where the scene changes or is noisy, V accounts for the
whole difference, so U is zero and the fill stays.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.tiles import SIDE
from dictlearn_cli.noise.immerkaer import immerkaer_sigma
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.inpainting.optical_flow import box_mean, optical_flow, warp
from dictlearn_cli.restore.inpainting.surroundings import Scale, boxes_around
from dictlearn_cli.restore.smooth_fill import smooth_fill
from dictlearn_cli.restore.stacks.motion import Link, links

# These four were chosen by trial.
# The side of the windows in which variances are measured.
_WINDOW = 9
# No two planes are taken to agree better than this share of the range.
_MIN_ERROR = 1e-3
# V is measured from few pixels, so only the difference beyond this many times V counts toward U.
_CAUTION = 2
# Planes are unrelated if the variance of their difference exceeds this share of the sum of theirs.
_MAX_DISSIMILARITY = 0.5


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
        boxes = [(_shifted_box(other, outer, shift), rest) for other, shift, rest in related]
        predictions = [
            _predict(plane, gaps, _scaled(moved, scales), moved.unknown, rest)
            for moved, rest in boxes
            if (missing[outer] & ~moved.unknown).any()
        ]
        if predictions := [prediction for prediction in predictions if prediction]:
            change = _fused_change(predictions, missing[outer])[core]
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
    noise = max(immerkaer_sigma(greys[0]), 10 * _MIN_ERROR)
    link = links(greys / noise, np.ones(BLOCK**2))[0]
    # In small pictures, some shift correlates by chance. So the aligned values must agree too.
    other = Plane(greys[1, ..., None], np.atleast_3d(pair[1].unknown.all(axis=2)))
    moved = _shifted_box(other, np.s_[..., : len(greys[0]), : greys.shape[2]], np.rint(link.shift))
    both = ~(pair[0].unknown.all(axis=2) | moved.unknown[..., 0])
    ours, theirs = greys[0][both], moved.values[both, 0]
    alike = both.any() and np.var(ours - theirs) < _MAX_DISSIMILARITY * (
        np.var(ours) + np.var(theirs)
    )
    return Link(link.shift, link.related and bool(alike))


def between(first: Plane, second: Plane, share: float) -> Plane | None:
    """The plane that lies a `share` of the way from one to the other, if they are related."""
    if not (link := link_between(first, second)).related:
        return None
    whole = np.s_[..., : len(first.values), : first.values.shape[1]]
    back = np.rint(-share * link.shift)
    pair = _shifted_box(first, whole, back), _shifted_box(second, whole, back + np.rint(link.shift))
    weights = [(1 - share) * ~pair[0].unknown, share * ~pair[1].unknown]
    total = sum(
        weight * np.where(unknown, 0, values)
        for weight, (values, unknown) in zip(weights, pair, strict=True)
    )
    unknown = weights[0] + weights[1] == 0
    return Plane(total / (weights[0] + weights[1] + unknown), unknown)


class _Prediction(NamedTuple):
    """What one warped neighbour predicts for a box. All are (H, W, C)."""

    change: np.ndarray  # from the fill to the neighbour, times `coverage`
    coverage: np.ndarray  # from 0 to 1: the share of each value that comes from known pixels
    variance: np.ndarray  # of its error


def _predict(
    plane: np.ndarray, gaps: np.ndarray, other: np.ndarray, unknown: np.ndarray, shift: np.ndarray
) -> _Prediction | None:
    flow = optical_flow(plane, gaps, other, unknown, shift)
    # Compared on the neighbour's own pixels, so that none of its gaps is interpolated.
    difference = warp(np.where(unknown, 0, other - warp(plane, -flow, 3)), flow, 3)
    coverage = warp((~unknown).astype(np.float32), flow, 1, "grid-constant")
    unchecked = gaps | (coverage < 0.5)
    if unchecked.all(axis=(0, 1)).any():
        return None
    errors, checked = difference / np.maximum(coverage, 0.5), ~unchecked
    # The difference in lighting carries on into the gaps; the rest of it is error.
    variance = _local_mean((errors - _local_mean(errors, checked)) ** 2, checked)
    lighting = smooth_fill(_local_mean(errors, checked, 3), unchecked)
    return _Prediction(difference - coverage * lighting, coverage, variance + _MIN_ERROR**2)


def _fused_change(predictions: list[_Prediction], missing: np.ndarray) -> np.ndarray:
    changes, coverage, variances = map(np.stack, zip(*predictions, strict=True))
    coverage *= missing
    changes = np.where(coverage > 0, changes, 0)
    # A neighbour that disagrees with the others inside the gap shows an event of its own, so its
    # variance is raised by that disagreement.
    mean = np.sum(changes / variances, axis=0) / (np.sum(coverage / variances, axis=0) + 1)
    precisions = coverage / (variances + box_mean((changes - coverage * mean) ** 2, 5))
    changes = changes / np.maximum(coverage, 1e-3)
    total, weights = precisions.sum(axis=0), precisions * coverage
    excess = box_mean(np.sum(weights * (changes**2 - _CAUTION * variances), axis=0), _WINDOW)
    fill_variance = np.maximum(excess, 0) / (box_mean(weights.sum(axis=0), _WINDOW) + 1)
    return fill_variance * np.sum(precisions * changes, axis=0) / (1 + fill_variance * total)


def _local_mean(image: np.ndarray, known: np.ndarray, side: int = _WINDOW) -> np.ndarray:
    """Of the `known` values; where a window has none, it carries on from those that have."""
    shares = box_mean(known.astype(np.float32), side)
    empty = shares < 0.5 / side**2
    return smooth_fill(box_mean(image * known, side) / np.where(empty, 1, shares), empty)


def _scales(plane: Plane) -> list[Scale]:
    channels = zip(*(np.moveaxis(array, 2, 0) for array in plane), strict=True)
    return [Scale.of(values, unknown) for values, unknown in channels]


def _scaled(plane: Plane, scales: list[Scale]) -> np.ndarray:
    """Scaled to the range of the plane that is being filled, with its own gaps filled smoothly."""
    values = np.where(plane.unknown, 0, plane.values)
    scaled = np.dstack([scale.apply(values[..., at]) for at, scale in enumerate(scales)])
    return smooth_fill(scaled, plane.unknown & ~plane.unknown.all(axis=(0, 1)))


def _shifted_box(plane: Plane, box: tuple[Any, ...], shift: np.ndarray) -> Plane:
    """A box of a plane, moved by whole pixels. What lies outside the plane is unknown."""
    rows, columns = (np.r_[span] + int(by) for span, by in zip(box[1:3], shift, strict=True))
    at = np.ix_(rows.clip(0, len(plane.values) - 1), columns.clip(0, plane.values.shape[1] - 1))
    outside = (at[0] != rows[:, None]) | (at[1] != columns)
    return Plane(plane.values[at], plane.unknown[at] | outside[..., None])
