"""Dense optical flow between two planes that have gaps (Lucas and Kanade 1981).

In a window around each pixel, the update d of the flow solves a weighted least-squares problem:

    (Σ w ∇I ∇Iᵀ + ε) d = Σ w ∇I (I₁ − I₂)

I₂ is the second plane, warped by the flow so far, and the weights w fall to zero in the gaps.
"""

import numpy as np
from scipy import ndimage

# Coarse to fine: the σ of the planes' blur, and the side of the window. Chosen by trial.
_STEPS = (2.0, 33), (2.0, 21), (1.0, 15), (0.6, 11), (0.6, 9)
# ε. Where the slope is under about half a percent of the range a pixel, motion cannot be seen.
_REGULARISATION = 3e-5


def optical_flow(
    plane: np.ndarray, gaps: np.ndarray, other: np.ndarray, unknown: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """(2, H, W): how far from each pixel of `plane` the same thing is in `other`."""
    flow = np.full((*plane.shape[:2], 2), shift, np.float32).transpose(2, 0, 1)
    # The fill of a small gap is good enough to track, so the weights fall only inside wide ones.
    trust, its_trust = (
        box_mean((~one).mean(axis=2, keepdims=True), 5) ** 2 for one in (gaps, unknown)
    )
    for blur, side in _STEPS:
        first, second = (
            ndimage.gaussian_filter(one.mean(axis=2, keepdims=True), (blur, blur, 0))
            for one in (plane, other)
        )
        second, weights = warp(second, flow, 1), trust * warp(its_trust, flow, 1)
        down, across = np.gradient((first + second) / 2, axis=(0, 1))
        error = first - second
        error -= box_mean(weights * error, side) / (box_mean(weights, side) + 1e-6)
        products = [down * down, down * across, across * across, down * error, across * error]
        yy, xy, xx, ye, xe = (
            box_mean(box_mean(weights * one, side), side)[..., 0] for one in products
        )
        yy, xx = yy + _REGULARISATION, xx + _REGULARISATION
        step = np.stack([xx * ye - xy * xe, yy * xe - xy * ye])
        flow = flow + (step / np.maximum(yy * xx - xy**2, _REGULARISATION**2)).clip(-blur, blur)
    return flow


def warp(image: np.ndarray, flow: np.ndarray, order: int, mode: str = "nearest") -> np.ndarray:
    positions = np.indices(image.shape[:2], np.float32) + flow
    channels = np.moveaxis(image, 2, 0)
    return np.dstack(
        [ndimage.map_coordinates(one, positions, None, order, mode) for one in channels]
    )


def box_mean(image: np.ndarray, side: int) -> np.ndarray:
    return ndimage.uniform_filter(image, side, axes=(-3, -2))
